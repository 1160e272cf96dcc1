"""An AArch64 Python, and this checkout built for it."""

import os
import shlex
import shutil
from pathlib import Path

from emulation import debian, toolchain
from emulation.host import PROJECT, cache, cached, digest, locked, run, say
from emulation.launcher import Guest

_SUITE, _VERSION = "trixie", "3.13"
_PYTHON = f"python{_VERSION}"
_TARGET = "aarch64-linux-gnu.2.28"
_MODULE_SUFFIX = f".cpython-{_VERSION.replace('.', '')}-aarch64-linux-gnu.so"


def guest() -> Guest:
    root, wheels, compiler = _root(), _wheels(), toolchain.compiler(_TARGET)
    return Guest(
        python=root / "usr/bin" / _PYTHON,
        version=_VERSION,
        sites=(_package(root, wheels, compiler), wheels),
        root=root,
        env={
            "CXX": shlex.quote(str(compiler)),  # for plug-ins
            "OPENBLAS_CORETYPE": "ARMV8",  # NumPy's OpenBLAS takes SME to imply SVE
        },
    )


def _root() -> Path:
    running, headers = [_PYTHON, "libstdc++6"], [f"lib{_PYTHON}-dev"]

    def fill(folder: Path) -> None:
        debian.unpack(folder, _SUITE, "arm64", headers, with_dependencies=running)
        (folder / "lib").symlink_to("usr/lib")
        # Debian's own pyconfig.h only includes this one, by a path that the cross compiler does not search.
        include = folder / "usr/include"
        shutil.copy(include / "aarch64-linux-gnu" / _PYTHON / "pyconfig.h", include / _PYTHON)

    return cached("arm-root", (_SUITE, running, headers), fill)


def _wheels() -> Path:
    wanted = [*toolchain.pyproject()["project"]["dependencies"], "hypothesis", "pytest"]
    wanted.append("ml_dtypes<0.6")  # later versions take over 10 s to import under QEMU

    def fill(folder: Path) -> None:
        pip = [str(toolchain.build_python()), "-m", "pip", "install", "--quiet", "--no-compile"]
        say("Fetching NumPy, pytest and the other wheels for AArch64")
        pip += ["--target", str(folder), "--python-version", _VERSION, "--only-binary=:all:"]
        pip += [f"--platform=manylinux{glibc}_aarch64" for glibc in ("_2_28", "_2_27", "_2_17", "2014")]
        run([*pip, *wanted], "fetch the wheels for AArch64")

    return cached("arm-wheels", (_VERSION, wanted), fill)


def _package(root: Path, wheels: Path, compiler: Path) -> Path:
    """The folder that holds kernelpick: the module, brought up to date, and links to the Python code."""
    cxx = shlex.quote(str(compiler))
    includes = [root / "usr/include" / _PYTHON, wheels / "numpy/_core/include"]
    env = {
        "CC": cxx,
        "CXX": cxx,
        "LDSHARED": f"{cxx} -shared",
        "LDCXXSHARED": f"{cxx} -shared",
        "LDFLAGS": "",
        # These take the place of the flags that this machine's Python was built with. Debian's has the
        # stack protector, which streaming code must stay clear of.
        "CFLAGS": "-O3",
        "CXXFLAGS": f"-O3 -fstack-protector-strong {os.environ.get('CXXFLAGS', '')}".strip(),
        "CPPFLAGS": shlex.join(f"-I{folder}" for folder in includes),
        "SETUPTOOLS_EXT_SUFFIX": _MODULE_SUFFIX,
        "KERNELPICK_MINIMAL": os.environ.get("KERNELPICK_MINIMAL", ""),
    }
    site = cache() / f"arm-build-{digest(PROJECT, env)}"
    sources = [PROJECT / "setup.py", *sorted((PROJECT / "kernels_cpp").rglob("*"))]
    state = digest(
        [(path, path.stat().st_mtime_ns) for path in sources if path.suffix in (".py", ".cpp", ".h")]
    )
    with locked(site):
        stamp = site / "sources"
        if not stamp.exists() or stamp.read_text() != state:
            say("Building kernelpick for AArch64 (a few minutes, the first time only)")
            build = ["setup.py", "--quiet", "build_ext", "--build-lib", str(site)]
            run([toolchain.build_python(), *build], "build for AArch64", cwd=PROJECT, env=env)
            stamp.write_text(state)
        _link_python(site / "kernelpick")
    return site


def _link_python(package: Path) -> None:
    folders = dict(toolchain.pyproject()["tool"]["setuptools"]["package-dir"])
    top = PROJECT / folders.pop("kernelpick")
    links = {path.name: path for path in top.iterdir() if path.suffix != ".so" and path.name != "__pycache__"}
    links |= {name.removeprefix("kernelpick."): PROJECT / folder for name, folder in folders.items()}
    for link in package.iterdir():
        if link.is_symlink() and link.readlink() != links.get(link.name):
            link.unlink()
    for name, source in links.items():
        if not (package / name).is_symlink():
            (package / name).symlink_to(source)
