"""`python -m benchmarks [NAME...]` runs each benchmark in a process of its own."""

from __future__ import annotations

import importlib
import pkgutil
import subprocess
import sys

import benchmarks


def _print_rows(name: str) -> None:
    print(f"\n{name}", flush=True)
    for row in importlib.import_module(f"benchmarks.{name}").rows():
        figure = f"{row.value:.3g} {row.unit}"
        print(
            f"  {row.label:<66} {figure:>11} {row.target:>9} {row.verdict:<6}"
            f" {row.detail}",
            flush=True,
        )


def main(names: list[str]) -> int:
    known = [
        module.name
        for module in pkgutil.iter_modules(benchmarks.__path__)
        if module.name != "harness" and not module.name.startswith("_")
    ]
    if unknown := sorted(set(names) - set(known)):
        print(f"no benchmark {unknown[0]}; there are: {' '.join(known)}")
        return 2
    if len(names) == 1:
        _print_rows(names[0])
        return 0
    command = [sys.executable, "-m", "benchmarks"]
    return max(subprocess.call([*command, name]) for name in names or known)


sys.exit(main(sys.argv[1:]))
