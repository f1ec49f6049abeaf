"""Maps the top-level folders into the package `tracebind`, and builds the C modules."""

from glob import glob
from pathlib import Path

from setuptools import Extension, find_namespace_packages, setup

FOLDERS = {"tracebind": "tracer"} | {
    f"tracebind.{name}": name for name in ("codegen", "generated", "specs", "templates")
}
DATA = ("c", "css", "h", "html", "j2", "js", "json", "pyi", "typed", "yaml")
OPTIMISE = ["-O3", "-flto", "-fvisibility=hidden", "-fno-strict-aliasing", "-fno-plt"]


def packages() -> list[str]:
    found = list(FOLDERS)
    for package, folder in FOLDERS.items():
        inner = find_namespace_packages(folder, exclude=["*__pycache__*"])
        found += [f"{package}.{name}" for name in inner]
    return found


def c_module(stub: Path) -> Extension:
    """A stub stands beside the C files that begin with its name, or their folder."""
    name = ".".join(["tracebind", *stub.with_suffix("").parts[1:]])
    folder = stub.with_name(stub.stem.lstrip("_"))
    stem = f"{folder}/*" if folder.is_dir() else f"{stub.with_suffix('')}*"
    return Extension(
        name,
        sorted(glob(f"{stem}.c")),
        depends=sorted(glob(f"{stem}.h") + glob("generated/*.h")),
        include_dirs=["generated"],
        extra_compile_args=OPTIMISE,
        extra_link_args=OPTIMISE,
    )


setup(
    package_dir=FOLDERS,
    packages=packages(),
    package_data={"": [f"*.{suffix}" for suffix in DATA]},
    ext_modules=[c_module(stub) for stub in sorted(Path("tracer").rglob("_*.pyi"))],
)
