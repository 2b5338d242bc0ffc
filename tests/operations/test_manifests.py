"""`slatewise serve-config`, and the files that deploy a service."""

import json
import os
import stat
import subprocess

import pytest
import yaml

from slatewise.contract.errors import ConfigError
from slatewise_serve.access import TOKEN_FILE, Access
from slatewise_serve.refusals import AccessError
from tests.support.cluster import BIN, ray_service
from tests.support.needs import ROOT, program
from tests.support.pipelines import rewrite
from tests.support.prometheus import MANIFESTS


@pytest.fixture
def config(tmp_path):
    return rewrite(tmp_path / "slatewise.yaml")


def serve_config(config, *options):
    command = [BIN / "slatewise", "serve-config", config.name, *options]
    return subprocess.run(command, cwd=config.parent, capture_output=True, text=True)


def application(run):
    assert run.returncode == 0, run.stderr
    return yaml.safe_load(run.stdout)["applications"][0]


def test_a_token_is_made_once_for_its_owner_alone_and_stays_out_of_the_output(config):
    first, path = serve_config(config), config.with_name("slatewise.state") / "token"
    token = path.read_text().strip()
    assert (stat.S_IMODE(path.stat().st_mode), len(token) > 40) == (0o600, True)
    assert token not in first.stdout + first.stderr
    assert application(first)["args"] == {"config": str(config)}

    access = Access(application(serve_config(config))["runtime_env"]["env_vars"])
    access.check({"authorization": f"Bearer {token}"}, "10.0.0.1")
    with pytest.raises(AccessError):
        access.check({}, "127.0.0.1")


def test_anyone_is_served_only_on_request(config):
    written = application(serve_config(config, "--allow-anonymous", "--route-prefix", "slates/"))
    Access(written["runtime_env"]["env_vars"]).check({}, "10.0.0.1")
    assert written["route_prefix"] == "/slates"


def test_a_token_file_is_read_as_people_save_it(tmp_path):
    (path := tmp_path / "token").write_bytes(b"\xef\xbb\xbfsecret\r\n")
    Access({TOKEN_FILE: str(path)}).check({"authorization": "Bearer secret"}, "10.0.0.1")


@pytest.mark.parametrize("content", [None, b" \n", b"two\nlines", "secret".encode("utf-16")])
def test_a_token_file_that_holds_no_token_stops_the_replica(tmp_path, content):
    if content:
        (tmp_path / "token").write_bytes(content)
    with pytest.raises(ConfigError, match=f"{TOKEN_FILE}: .*{tmp_path}"):
        Access({TOKEN_FILE: str(tmp_path / "token")})


@pytest.mark.parametrize(
    ("keys", "options", "named"),
    [
        ({"servng": {}}, [], "'serving'"),
        ({}, ["--port", "9000"], "--grpc-port"),
        ({}, ["--allow-anonymous", "--token-file", "token"], "either"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(config, keys, options, named):
    run = serve_config(rewrite(config, **keys), *options)
    assert (run.returncode, run.stdout, named in run.stderr) == (1, "", True)
    assert list(config.parent.iterdir()) == [config]


def test_the_ray_service_holds_what_serve_config_writes_and_mounts_what_that_names(config):
    spec = ray_service()
    held = yaml.safe_load(spec["serveConfigV2"])
    written = serve_config(config, "--token-file", "/etc/slatewise/token").stdout
    assert held == yaml.safe_load(written.replace(str(config.parent), "/catalog"))

    cluster = spec["rayClusterConfig"]
    assert f"\nray=={cluster['rayVersion']}\n" in (ROOT / "constraints.txt").read_text()
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        pod = group["template"]["spec"]
        mounts = {each["mountPath"]: each["name"] for each in pod["containers"][0]["volumeMounts"]}
        assert set(mounts) == {"/catalog", "/catalog/slatewise.state", "/etc/slatewise"}
        assert set(mounts.values()) == {volume["name"] for volume in pod["volumes"]}


def test_compose_accepts_its_file_only_with_a_token_and_publishes_on_loopback_alone(tmp_path):
    command = [
        program("docker-compose"),
        "-f",
        MANIFESTS / "compose.yaml",
        "config",
        "--format=json",
    ]
    given = os.environ | {"CATALOG": str(tmp_path), "OWNER": "1000:1000", "SLATEWISE_TOKEN": ""}
    assert (
        "set SLATEWISE_TOKEN"
        in subprocess.run(command, env=given, capture_output=True, text=True).stderr
    )

    output = subprocess.check_output(command, env=given | {"SLATEWISE_TOKEN": "secret"})
    services = json.loads(output)["services"].values()
    assert {port["host_ip"] for each in services for port in each["ports"]} == {"127.0.0.1"}
    sources = [volume["source"] for each in services for volume in each.get("volumes", ())]
    assert len(sources) == 3
    assert all(map(os.path.exists, sources))
