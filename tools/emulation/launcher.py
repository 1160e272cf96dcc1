"""A virtual environment whose `python` runs on an emulated CPU."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from emulation import qemu
from emulation.host import cached, write_script
from emulation.profiles import Profile


@dataclass(frozen=True)
class Guest:
    python: Path
    version: str
    sites: tuple[Path, ...]  # the folders with its packages
    root: Path | None  # where its shared libraries are, if they are not this machine's
    env: Mapping[str, str]


def launcher(guest: Guest, profile: Profile, svl: int | None) -> Path:
    cpu = profile.cpu + (f",{profile.scalable}-default-vector-length={svl // 8}" if svl else "")
    emulator = [str(qemu.emulator(profile.qemu, profile.arch)), "-cpu", cpu]
    emulator += ["-L", str(guest.root)] if guest.root else []
    env = {
        **guest.env,
        "EMULATED_PROFILE": profile.name,
        "OPENBLAS_NUM_THREADS": "1",
        "PYTHONDONTWRITEBYTECODE": "",  # compiling NumPy anew would cost every start many seconds
    }

    def fill(folder: Path) -> None:
        # -0 makes the script sys.executable. Otherwise a child Python would leave the emulator.
        write_script(folder / "bin/python", [*emulator, "-0", folder / "bin/python", guest.python], env)
        (folder / "pyvenv.cfg").write_text(
            f"home = {guest.python.parent}\ninclude-system-site-packages = false\n"
        )
        packages = folder / f"lib/python{guest.version}/site-packages"
        packages.mkdir(parents=True)
        lines = [f"import site; site.addsitedir({str(site)!a})\n" for site in guest.sites]
        (packages / "guest.pth").write_text("".join(lines))

    return cached(f"launchers/{profile.name}", (emulator, guest, env), fill) / "bin/python"
