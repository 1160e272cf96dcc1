"""Builds kernelpick._native from every .cpp file under kernels_cpp, in parallel and incrementally."""

import hashlib
import os
import sys
from pathlib import Path

import numpy
import pybind11
from pybind11.setup_helpers import ParallelCompile, Pybind11Extension, build_ext
from setuptools import setup

ROOT = Path("kernels_cpp")
SOURCES = sorted(ROOT.rglob("*.cpp"))
HEADERS = sorted(ROOT.rglob("*.h"))
BINDINGS = [source for source in SOURCES if source.parent.name == "bindings"]
USER_FLAGS = f"{os.environ.get('CFLAGS', '')} {os.environ.get('CXXFLAGS', '')}".split()

# The module is baseline code: only target regions use more. Contraction is off so that the
# compiler cannot change a result by fusing a multiply and an add that were written apart.
FLAGS = [
    "-ffp-contract=off",
    "-fno-wrapv",
    "-Wall",
    "-Wextra",
    "-Wno-missing-field-initializers",
    "-Werror=psabi",
]
if not any(flag.startswith("-O") for flag in USER_FLAGS):
    FLAGS.append("-O3")

MINIMAL = os.environ.get("KERNELPICK_MINIMAL") or "0"
if MINIMAL not in ("0", "1"):
    sys.exit(f"KERNELPICK_MINIMAL must be 0 or 1, not {MINIMAL!r}")
if MINIMAL == "1":
    FLAGS.append("-DKP_MINIMAL_BUILD")


def is_stale(object_file: str, source: str) -> bool:
    if not os.path.exists(object_file):
        return True
    is_bindings = Path(source).name == "bindings.cpp"
    inputs = [source, *HEADERS]
    if is_bindings:
        inputs = [
            source,
            *BINDINGS,
            *(header for header in HEADERS if header.parts[1] not in ("ops", "simd")),
        ]
    return os.path.getmtime(object_file) < max(map(os.path.getmtime, inputs))


def join_bindings() -> Path:
    """The bindings compile as one file, since pybind11 costs each file that includes it over ten seconds."""
    joined = Path("build", "bindings.cpp")
    text = "#include <Python.h>\n"  # before any system header, since it defines _POSIX_C_SOURCE
    text += "".join(f'#include "{source.relative_to(ROOT).as_posix()}"\n' for source in BINDINGS)
    if not joined.exists() or joined.read_text() != text:
        joined.parent.mkdir(exist_ok=True)
        joined.write_text(text)
    return joined


class BuildExtension(build_ext):
    def build_extensions(self) -> None:
        # Objects are reused only by a build with the same compiler, flags and headers.
        toolchain = [os.environ.get(name) for name in ("CC", "CXX", "CPPFLAGS", "ARCHFLAGS")]
        versions = [numpy.__version__, pybind11.__version__, sys.version, self.plat_name]
        recipe = repr([toolchain, USER_FLAGS, FLAGS, versions])
        self.build_temp = os.path.join("build", "objects", hashlib.sha256(recipe.encode()).hexdigest()[:12])
        self.extensions[0].sources.append(join_bindings().as_posix())
        self.force = True  # always link, since the last link may have had other objects
        super().build_extensions()


native = Pybind11Extension(
    "kernelpick._native",
    [path.as_posix() for path in SOURCES if path not in BINDINGS],
    include_dirs=[str(ROOT), str(ROOT / "include"), numpy.get_include()],
    extra_compile_args=FLAGS,
    define_macros=[("NDEBUG", None)],
    cxx_std=20,
)

with ParallelCompile(needs_recompile=is_stale):
    setup(ext_modules=[native], cmdclass={"build_ext": BuildExtension})
