"""The parts of tools/emulate that need no emulator."""

import platform
import subprocess
import sys
from pathlib import Path

import pytest

if (sys.platform, platform.machine()) != ("linux", "x86_64"):
    pytest.skip("the tool is for Linux on x86-64", allow_module_level=True)

from emulation import cli, debian, features, host
from emulation.profiles import PROFILES, RUNS


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("sme3 pytest", "invalid choice: 'sme3'"),
        ("neon", "say what to run"),
        ("neon --svl 512 pytest", "--svl is for one profile with SME"),
        ("sve --svl 512 pytest", "only the lengths [128, 256]"),
        ("sme2 --svl 384 pytest", "invalid choice"),
        ("neon --python python pytest", "--python is for the x86 profiles"),
        ("all verify", "name one profile"),
    ],
)
def test_mistakes(words, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli.main(words.split())
    assert message in capsys.readouterr().err


def test_the_mirror_is_debians_own():
    vendors = "bookworm stable file:/one/\nnodistro main file:/two/\nbookworm main file:/three/\n"
    own = (
        "bookworm-security main file:/security/\nbookworm main file:/own/\nbookworm-updates main file:/own/\n"
    )
    assert debian.choose_mirror(vendors + own) == "file:/own/"
    assert debian.choose_mirror("./ file:/flat/\ntrixie main file:/own/\n") == "file:/own/"
    with pytest.raises(host.SetupError, match="DEBIAN_MIRROR"):
        debian.choose_mirror("noble main file:/other/\nnoble-updates main file:/other/\n")


def test_an_interrupted_fetch_starts_over_and_a_whole_one_is_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("EMULATE_CACHE", str(tmp_path))

    def fail(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        host.cached("thing", 1, fail)
    folder = host.cached("thing", 1, lambda folder: (folder / "whole").touch())
    assert host.cached("thing", 1, fail) == folder
    assert [path.name for path in folder.glob("[!.]*")] == ["whole"]


def test_a_cpu_that_is_not_its_profile_is_refused():
    with pytest.raises(host.SetupError, match=r"sme1 must be aarch64 with .*; kernelpick finds x86_64"):
        features.assert_features(Path(sys.executable), PROFILES["sme1"], 512)


def test_a_profile_that_cannot_run_fails_the_whole(monkeypatch, capsys):
    def missing(*_):
        raise host.SetupError("no emulator")

    monkeypatch.setattr(cli, "_guest", lambda *_: None)
    monkeypatch.setattr(cli, "launcher", missing)
    assert cli.main(["all"]) == 1
    assert capsys.readouterr().err.count("no emulator") == len(RUNS)


def test_every_profile_is_run_and_documented():
    assert {name for name, *_ in RUNS} == PROFILES.keys()
    page = (host.PROJECT / "docs/platforms.md").read_text(encoding="utf-8")
    usage = subprocess.run([host.PROJECT / "tools/emulate", "--help"], capture_output=True, text=True).stdout
    assert all(f"| `{name}` |" in page and name in usage for name in PROFILES)
