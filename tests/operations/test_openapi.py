"""The service against its own OpenAPI document."""

import os
import subprocess

from tests.support.cluster import BIN
from tests.support.needs import ROOT
from tests.support.prometheus import total
from tests.support.service import BUILT_IN

EXAMPLES = os.environ.get("FUZZ_EXAMPLES", "25")
CHECKS = "not_a_server_error,status_code_conformance,response_schema_conformance"


def test_schemathesis_finds_no_server_error_and_no_answer_outside_the_document(service, tmp_path):
    def counts():
        page = service.send("GET", "/metrics").text
        served = [total(page, "requests_total", call=call) for call in ("recommend", "rerank")]
        return *served, total(page, "steps_total", outcome="error")

    before = counts()
    hooks = {"SCHEMATHESIS_HOOKS": "tests.support.fuzzing", "FUZZED_PIPELINES": " ".join(BUILT_IN)}
    command = [BIN / "schemathesis", "run", f"{service.http}/openapi.json", "--checks", CHECKS]
    command += ["--max-examples", EXAMPLES, "--seed", "1", "--suppress-health-check", "all"]
    command += ["--phases", "coverage,fuzzing" if "FUZZ_EXAMPLES" in os.environ else "fuzzing"]
    environment = os.environ | hooks | {"PYTHONPATH": str(ROOT)}
    run = subprocess.run(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True)
    print(run.stdout)
    assert run.returncode == 0
    assert "Tested: 6" in run.stdout
    recommended, reranked, failed_steps = (a - b for a, b in zip(counts(), before, strict=True))
    print(recommended, reranked, "slates were served")
    assert (recommended > 0, reranked > 0, failed_steps) == (True, True, 0)
