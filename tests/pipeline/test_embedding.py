"""What embedding the library does to the program around it."""

import subprocess
import sys


def run(code):
    subprocess.run([sys.executable, "-c", code], check=True)


def test_importing_loads_no_heavy_library():
    run("import sys, slatewise; assert not {'numba', 'faiss', 'ray'} & set(sys.modules)")


def test_a_pipeline_uses_the_programs_tracer_and_leaves_its_environment_alone(own_shop):
    run(f"""
import os, sys
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

provider, exporter, environment = TracerProvider(), InMemorySpanExporter(), dict(os.environ)
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)

import slatewise
with slatewise.Pipeline.from_config({str(own_shop)!r}) as pipeline:
    decision = pipeline.recommend(user_id=1)

*steps, root = exporter.get_finished_spans()
assert root.name == "recommend" and decision.trace_id == format(root.context.trace_id, "032x")
assert [span.name for span in steps] == ["retrieve", "score", "dpp", "explore"]
for span, report in zip(steps, decision.steps):
    assert span.parent.span_id == root.context.span_id
    said = [span.attributes["slatewise." + key] for key in ("budget_ms", "elapsed_ms", "outcome")]
    assert said == [report.budget_ms, report.elapsed_ms, report.outcome]
assert "ray" not in sys.modules and os.environ == environment
""")
