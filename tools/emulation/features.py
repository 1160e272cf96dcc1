"""Checks that an emulated CPU is what its profile says, since QEMU's version is not pinned."""

import json
from pathlib import Path

from emulation.host import SetupError, run
from emulation.profiles import TELLING_FEATURES, Profile

_ASK = """
import json, sys, kernelpick
cpu = kernelpick.cpu()
print(json.dumps([cpu.arch, [name for name in sys.argv[1:] if cpu.has(name)], cpu.sme_bits or cpu.sve_bits]))
"""


def _describe(arch: str, features: list[str], svl: int | None) -> str:
    return f"{arch} with {', '.join(sorted(features))}" + (f", at {svl} bits" if svl else "")


def assert_features(python: Path, profile: Profile, svl: int | None) -> str:
    """Returns the CPU in words."""
    answer = run(
        [python, "-c", _ASK, *TELLING_FEATURES[profile.arch]], f"import kernelpick on {profile.name}"
    )
    found, wanted = _describe(*json.loads(answer)), _describe(profile.arch, profile.features.split(), svl)
    if found != wanted:
        raise SetupError(f"{profile.name} must be {wanted}; kernelpick finds {found}")
    return found
