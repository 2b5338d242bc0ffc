"""Hooks for schemathesis. Its bodies name no real pipeline or item, so most stop at a 422."""

import os
from zlib import crc32

import schemathesis

PIPELINES = os.environ["FUZZED_PIPELINES"].split()


@schemathesis.hook
def before_call(context, case, kwargs):
    """Let three in four ranking calls through to some pipeline's plugins."""
    body, lot = case.body, crc32(ascii(case.body).encode())
    if isinstance(body, dict) and case.path != "/v1/feedback" and lot % 4:
        for field in ("params", "item_id", "vector", "deadline_ms"):
            body.pop(field, None)
        body["pipeline"] = PIPELINES[lot // 4 % len(PIPELINES)]
        if case.path == "/v1/rerank":
            body.pop("packed", None)
            body["candidates"] = body.get("candidates") or []
