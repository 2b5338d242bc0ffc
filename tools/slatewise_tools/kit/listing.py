"""Describes every installed plugin. A broken one costs only its own entry."""

import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from pydantic.fields import FieldInfo

from slatewise.contract.errors import ConfigError
from slatewise.workers import registry
from slatewise.workers.registry import Entry

_MARK = "\0"


def listing(timeout_s: float) -> Iterator[str]:
    """A block of text for each plugin. Other packages' are imported in processes of their own."""
    entries = [entry for kind in registry.BASES for entry in registry.installed(kind)]
    with ThreadPoolExecutor(4) as threads:
        apart = {e: threads.submit(_apart, e, timeout_s) for e in entries if not e.built_in}
        for entry in entries:
            text = _described(entry) if entry.built_in else apart[entry].result()
            try:
                registry.find(entry.kind, entry.name)
            except ConfigError as error:
                text += f"\n    CONFLICT: {error}"
            yield f"{entry.name}  {entry.kind}  {entry.package} {entry.version}  {text}"


def _apart(entry: Entry, timeout_s: float) -> str:
    command = [sys.executable, "-Pm", __name__, *entry]
    try:
        ran = subprocess.run(command, capture_output=True, timeout=timeout_s, check=False)
    except subprocess.TimeoutExpired:
        return f"BROKEN: did not import in {timeout_s:g} s"
    # The plugin may have printed too.
    parts = ran.stdout.decode(errors="replace").split(_MARK)
    return parts[-2] if len(parts) > 2 else f"BROKEN: importing it ended Python ({ran.returncode})"


def _described(entry: Entry) -> str:
    try:
        plugin = entry.load()
    except ConfigError as error:
        return f"BROKEN: {str(error).removeprefix(f'{entry} ')}"
    tunables = plugin.Config.tunables()
    lines = [f"budget {plugin.budget_ms:g} ms", *(plugin.__doc__ or "").strip().splitlines()[:1]]
    for name, field in plugin.Config.model_fields.items():
        lines.append(_parameter(field.alias or name, field, name in tunables))
    return "\n    ".join(lines)


def _parameter(name: str, field: FieldInfo, tunable: bool) -> str:
    text = f"- {name} (required)"
    if not field.is_required():
        text = f"- {name} = {field.get_default(call_default_factory=True, validated_data={})!r}"
    if tunable:
        text += " (tunable)"
    return f"{text}: {' '.join(field.description.split())}" if field.description else text


if __name__ == "__main__":
    print(_MARK + _described(Entry._make(sys.argv[1:])) + _MARK, flush=True)
    os._exit(0)  # without waiting for any thread that the import started
