"""Maps the top-level folders into the package `tracebind`, and builds the C modules."""

from glob import glob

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


def c_module(name: str, stem: str) -> Extension:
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
    ext_modules=[
        c_module("tracebind.runtime._core", "tracer/runtime/core/*"),
        c_module("tracebind.analysis._scan", "tracer/analysis/_scan*"),
    ],
)
