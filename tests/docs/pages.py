"""Runs the examples of a Markdown page, as docs/architecture.md describes."""

import os
import re
import subprocess
from pathlib import Path

_FENCE = re.compile(r"^```(\w*) ?([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def run_page(page, folder, python):
    """Returns what the examples printed. Commands come from the folder of `python`."""
    path = f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}"
    printed = ""
    for number, (language, mark, text) in enumerate(_FENCE.findall(page.read_text())):
        kind, _, name = mark.partition("=")
        assert kind in ("", "norun", "file", "in"), mark
        if kind == "file":
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        elif kind == "in":
            for part in text.split("\n...\n"):
                assert part.strip() in (folder / name).read_text()
        elif not kind and language in ("python", "sh"):
            script = folder / f"example_{number}.{'sh' if language == 'sh' else 'py'}"
            script.write_text(text)
            runner = ["bash", "-eo", "pipefail"] if language == "sh" else [python]
            done = subprocess.run(
                [*runner, script.name],
                cwd=folder,
                env=os.environ | {"PATH": path},
                capture_output=True,
                text=True,
                timeout=600,
                check=False,
            )
            assert done.returncode == 0, f"{text}\n{done.stdout}\n{done.stderr}"
            printed += done.stdout
    return printed
