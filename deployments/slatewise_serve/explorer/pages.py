"""The explorer's routes. Its files hold no data and are public; its calls need the token."""

import os
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from urllib.parse import urlsplit

import orjson

from slatewise import Pipeline
from slatewise.contract.errors import ConfigError
from slatewise_serve.explorer.comparison import Choice, Explorer
from slatewise_serve.web import Call, Reply, Route, Routes

JAEGER_URL = "SLATEWISE_JAEGER_URL"
_PRIVATE = (("cache-control", "no-store"),)


def routes(pipeline: Pipeline) -> Routes:
    """The page at `/explorer`, and the two calls that it makes."""
    jaeger = os.environ.get(JAEGER_URL, "http://localhost:16686").rstrip("/")
    if urlsplit(jaeger).scheme not in ("http", "https"):
        raise ConfigError(f"{JAEGER_URL} should begin with http:// or https://")
    explorer, document = Explorer(pipeline, jaeger), _page()

    async def page(_: Call) -> Reply:
        return document

    async def options(_: Call) -> Reply:
        return Reply(orjson.dumps(explorer.options()), headers=_PRIVATE)

    async def compare(call: Call) -> Reply:
        compared = await explorer.compare(Choice.from_json(call.body))
        return Reply(orjson.dumps(compared), headers=_PRIVATE)

    # Both calls are POSTs because a browser then always names the page that made them.
    return {
        "/explorer": Route("GET", page, public=True),
        "/explorer/options": Route("POST", options),
        "/explorer/compare": Route("POST", compare),
    }


def _page() -> Reply:
    """One document, in which the browser runs no script or style but these two."""
    folder = files(__package__)
    html = (folder / "page.html").read_text("utf-8")
    policy = ["default-src 'none'", "connect-src 'self'", "img-src data:", "frame-ancestors 'none'"]
    for tag, name in {"style": "page.css", "script": "page.js"}.items():
        text = (folder / name).read_text("utf-8")
        html = html.replace(f"</{tag}>", f"{text}</{tag}>")
        policy.append(f"{tag}-src 'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'")
    headers = (("content-security-policy", "; ".join(policy)),)
    return Reply(html.encode(), "text/html; charset=utf-8", headers=headers)
