"""The manual's pages, so that tests can run their commands and compare their tables."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).parents[1]


def text_of(page):
    return (ROOT / "docs" / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.DOTALL | re.MULTILINE)


def reference(section, defaults=()):
    """Return the table that a page must have for these settings."""
    lines = ["| key | default | meaning |", "| --- | --- | --- |"]
    for key, field in section.model_fields.items():
        if field.is_required():
            default = dict(defaults).get(key, "required")
        elif field.default_factory or field.default is None:
            default = "unset"
        else:
            default = f"`{json.dumps(field.default, default=str)}`"
        lines.append(f"| `{key}` | {default} | {field.description} |")
    return "\n".join(lines)


@contextmanager
def shell(script, folder):
    """Start a script with our commands on its path, and end all that it started afterwards."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": folder, "env": os.environ | {"PATH": path}, "start_new_session": True}
    with subprocess.Popen(["bash", "-ec", script], **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
