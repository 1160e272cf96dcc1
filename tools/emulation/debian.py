"""Unpacks Debian's packages into a folder. Nothing is installed, and no root is needed."""

import getpass
import os
from collections.abc import Sequence
from pathlib import Path

from emulation.host import SetupError, require, run, say, scratch

_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_RELEASES = ("bookworm", "trixie", "forky", "sid", "oldstable", "stable", "testing", "unstable")


def choose_mirror(sources: str) -> str:
    """Debian's own archive, among lines of release, component and address."""
    rows = [line.split() for line in sources.splitlines()]
    main = [(row[0], row[2]) for row in rows if row[1:-1] == ["main"]]
    # Vendors name their releases as Debian does, but have no stable updates.
    found = [address for release, address in main if release.removesuffix("-updates") in _RELEASES]
    found.sort(key=lambda address: not any(r.endswith("-updates") and a == address for r, a in main))
    if not found:
        raise SetupError("apt's sources name no Debian mirror; set DEBIAN_MIRROR to the address of one")
    return found[0]


def _mirror() -> str:
    query = [
        "apt-get",
        "indextargets",
        "--no-release-info",
        "--format",
        "$(RELEASE) $(COMPONENT) $(REPO_URI)",
    ]
    return os.environ.get("DEBIAN_MIRROR") or choose_mirror(run(query, "read apt's sources"))


def unpack(
    folder: Path, suite: str, arch: str, packages: Sequence[str], with_dependencies: Sequence[str] = ()
) -> None:
    require("apt-get", "apt")
    require("dpkg-deb", "dpkg")
    if not _KEYRING.exists():
        raise SetupError(f"{_KEYRING} is missing; it is in the package debian-archive-keyring")
    names = ", ".join([*with_dependencies, *packages])
    say(f"Fetching {names} ({suite}, {arch})")
    with scratch() as state:
        for part in ("lists/partial", "archives/partial", "empty"):
            (state / part).mkdir(parents=True)
        (state / "sources.list").write_text(f"deb [signed-by={_KEYRING}] {_mirror()} {suite} main\n")
        # The machine's proxies and credentials still hold, but not its lists, pins or hooks.
        settings = {
            "APT::Architecture": arch,
            "APT::Architectures::": arch,
            "APT::Default-Release": suite,
            "APT::Sandbox::User": getpass.getuser(),
            "Acquire::Languages": "none",
            "Acquire::Retries": 3,
            "Dir::Cache": state,
            "Dir::Cache::archives": state / "archives",
            "Dir::Etc::preferences": os.devnull,
            "Dir::Etc::preferencesparts": state / "empty",
            "Dir::Etc::sourcelist": state / "sources.list",
            "Dir::Etc::sourceparts": state / "empty",
            "Dir::State": state,
            "Dir::State::lists": state / "lists",
            "Dir::State::status": state / "status",
        }
        (state / "status").touch()
        cleared = ("APT::Architectures", "APT::Update::Post-Invoke", "APT::Update::Post-Invoke-Success")
        lines = [f"#clear {name};" for name in cleared] + [f'{k} "{v}";' for k, v in settings.items()]
        (state / "apt.conf").write_text("\n".join(lines) + "\n")
        apt = ["apt-get", "-qq", "-c", str(state / "apt.conf")]
        run([*apt, "update", "--error-on=any"], f"read the list of Debian's {suite}")
        if with_dependencies:
            download = ["install", "--download-only", "--no-install-recommends", *with_dependencies]
            run([*apt, *download], f"fetch {names}")
        run([*apt, "download", *packages], f"fetch {names}", cwd=state / "archives")
        for archive in sorted((state / "archives").glob("*.deb")):
            run(["dpkg-deb", "--extract", archive, folder], f"unpack {archive.name}")
