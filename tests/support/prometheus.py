"""A real Prometheus under the config that the project ships, and a reader of scraped pages."""

import subprocess
from contextlib import contextmanager

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.needs import ROOT, program

MANIFESTS = ROOT / "deployments" / "manifests"
ADDRESS = "127.0.0.1:9090"


def total(page, name, **labels):
    """The sum of the samples of `slatewise_NAME` that have these labels."""
    return sum(
        sample.value
        for family in text_string_to_metric_families(page)
        for sample in family.samples
        if sample.name == f"slatewise_{name}" and labels.items() <= sample.labels.items()
    )


@contextmanager
def prometheus(machine, folder, token_file, paths):
    """Scrape the machine's port 8000 twice a second, with a job for each of `paths`."""
    keys = yaml.safe_load((MANIFESTS / "prometheus.yaml").read_text())
    keys["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    keys["rule_files"] = [str(MANIFESTS / name) for name in keys["rule_files"]]
    [job] = keys["scrape_configs"]
    job["authorization"]["credentials_file"] = str(token_file)
    job["static_configs"][0]["targets"] = ["127.0.0.1:8000"]
    keys["scrape_configs"] = [job | {"job_name": n, "metrics_path": p} for n, p in paths.items()]
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(keys))
    command = [*machine.enter, program("prometheus"), "--config.file=prometheus.yaml"]
    command += [f"--web.listen-address={ADDRESS}", "--storage.tsdb.path=data", "--log.level=warn"]
    with subprocess.Popen(command, cwd=folder) as process:
        try:
            yield
        finally:
            process.kill()
