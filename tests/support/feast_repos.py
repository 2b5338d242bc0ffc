"""Real Feast repos, on SQLite or on a redis-server of the test's own."""

import signal
import socket
import subprocess
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import yaml

from tests.support.needs import free_port, program

DAY = timedelta(days=1)


class Repo:
    """Defines views, and writes rows to the online store, through Feast's own API."""

    def __init__(self, folder, redis_port=None):
        from feast import FeatureStore

        online = {"type": "sqlite", "path": "online.db"}
        if redis_port:
            online = {"type": "redis", "connection_string": f"127.0.0.1:{redis_port}"}
        config = {
            "project": "shop",
            "provider": "local",
            "registry": "registry.db",
            "online_store": online,
            "entity_key_serialization_version": 3,
        }
        folder.mkdir(exist_ok=True)
        (folder / "feature_store.yaml").write_text(yaml.safe_dump(config))
        self.folder, self.store = folder, FeatureStore(repo_path=str(folder))

    def view(self, name, keys, fields, ttl=DAY):
        """`keys` and `fields` map names to Feast's types."""
        from feast import Entity, FeatureView, Field, FileSource

        entities = [Entity(name=key, value_type=kind.to_value_type()) for key, kind in keys.items()]
        view = FeatureView(
            name=name,
            entities=entities,
            schema=[Field(name=field, dtype=kind) for field, kind in (keys | fields).items()],
            source=FileSource(name=name, path=f"{name}.parquet", timestamp_field="at"),
            ttl=ttl,
        )
        self.store.apply([*entities, view])
        return view

    def service(self, name, views):
        from feast import FeatureService

        self.store.apply([FeatureService(name=name, features=views)])

    def write(self, view, columns, age=timedelta(0)):
        import pandas as pd

        rows = pd.DataFrame(columns).assign(at=datetime.now(UTC) - age)
        self.store.write_to_online_store(view, rows)


class Redis:
    """A redis-server on loopback that keeps its data across a restart."""

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.start()

    def start(self):
        listen = ["--bind", "127.0.0.1", "--port", str(self.port)]
        self.process = subprocess.Popen(
            [program("redis-server"), *listen, "--dir", self.folder, "--save", "3600 1000000000"],
            stdout=subprocess.DEVNULL,
        )
        eventually(self._answers)

    def stop(self):
        self.process.terminate()
        self.process.wait()

    @contextmanager
    def hung(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def _answers(self):
        with socket.socket() as client:
            if client.connect_ex(("127.0.0.1", self.port)):
                return False
            client.sendall(b"PING\r\n")
            return client.recv(16).startswith(b"+PONG")


def eventually(condition, seconds=60):
    """Wait until `condition` returns something true, and return that."""
    end = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < end, "the condition never held"
        time.sleep(0.02)
    return found
