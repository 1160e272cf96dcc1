"""The commands has, common, report and run."""

import getpass
import json
import os
import signal
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from support.compilers import qemu
from test_hal_chips import MACHINES, named

import kernelpick as kp
from kernelpick import hal
from kernelpick._cli import main
from kernelpick.hal.display import summary
from kernelpick.hal.qemu import emulation_of

on_x86_linux = pytest.mark.skipif(
    (sys.platform, kp.cpu().arch) != ("linux", "x86_64"), reason="for x86-64 Linux"
)


def dump(name):
    return str(next(each for each in MACHINES if each.name.endswith(name)))


@pytest.fixture
def run(capsys):
    return lambda *words: (main([*map(str, words)]), *capsys.readouterr())


def command(*words, **environment):
    return subprocess.run(
        [sys.executable, "-m", "kernelpick", *map(str, words)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


def test_has_names_each_machine_that_falls_short(run):
    fleet = [dump(each) for each in ("ivybridge", "zen3", "bulldozer")]
    status, text, _ = run("has", "x86-64-v3", "--cpu", *fleet, "--json")
    machines = json.loads(text)["x86-64-v3"]["machines"]
    assert (status, [machines[each]["usable"] for each in fleet]) == (1, [False, True, False])
    assert run("has", "--cpu", fleet[0], "--cpu", fleet[1], "avx", "x86-64-v2")[0] == 0
    assert run("has", "--cpu", fleet[1], fleet[0], "avx2")[0] == 1
    assert run("has", "--cpu", fleet[0])[0] == 2


def test_common_shows_the_classes_and_their_kernels(run):
    fleet = [dump(each) for each in ("zen4", "rhel7-haswell", "rhel7-ivybridge", "mojave-haswell")]
    data = json.loads(run("common", *fleet, "--json")[1])
    assert (data["level"], hal.parse(json.dumps(data)).level) == ("x86-64-v2", "x86-64-v2")
    assert [each["machines"] for each in data["classes"]] == [[fleet[2]], [fleet[1], fleet[3]], [fleet[0]]]
    assert [each["kernels"]["softmax"] for each in data["classes"]] == [["portable"], ["avx2"], ["avx512"]]
    assert ["avx512f" in each["lacks"] for each in data["classes"]] == [True, True, False]
    assert "Class 3 of 3, zen4, x86-64-v4" in run("common", *fleet)[1]
    status, _, errors = run("common", fleet[0], dump("neoverse_v1"))
    assert (status, f"x86_64: {fleet[0]}" in errors) == (2, True)


def test_info_shows_the_chip(run):
    text = " ".join(run("info", dump("amazon-neoverse_v1"))[1].split())
    assert "Microarchitecture neoverse_v1 Identifies as implementer 0x41, part 0xd40" in text
    assert "-mcpu=neoverse-v1" in text
    assert "Level x86-64-v3 Microarchitecture zen3 Identifies as family 25, model" in " ".join(
        run("info", dump("zen3"))[1].split()
    )


@pytest.mark.parametrize(
    ("raw", "words"),
    [
        ({"affinity": "0x8"}, "no affinity or quota limits them"),
        ({"affinity": "0x4"}, "affinity allows 4"),
        ({"affinity": "0x8", "quota": "0x2"}, "a cgroup's quota allows 2"),
    ],
)
def test_info_says_what_limits_the_cores(raw, words):
    assert dict(summary(hal.Cpu("x86_64", cores={"performance": 8}, raw=raw)))["Usable cores"].endswith(
        f" ({words})"
    )


def test_a_report_is_whole_private_and_a_dump(tmp_path):
    home, host, user = tmp_path / "home" / "alice", socket.gethostname(), "alice"
    (home / "site/bad-1.0.dist-info").mkdir(parents=True)
    (home / "site/bad-1.0.dist-info/METADATA").write_text("Name: bad\nVersion: 1.0\n")
    (home / "site/bad-1.0.dist-info/entry_points.txt").write_text("[kernelpick.plugins]\nbad = bad\n")
    (home / "site/bad.py").write_text(f"raise OSError(__file__ + ' on {host}\\n{{\"a\": 1}}')")
    (home / "tuning.json").write_text("{")
    result = command(
        "report",
        HOME=str(home),
        LOGNAME=user,
        PYTHONPATH=os.pathsep.join(filter(None, [str(home / "site"), os.environ.get("PYTHONPATH")])),
        KERNELPICK_TUNING=str(home / "tuning.json"),
        KERNELPICK_MODE="Efficient",
        KERNELPICK_DISABLE="avx3",
        KERNELPICK_THRAEDS="2",
        OMP_NUM_THREADS="3",
        CXXFLAGS=f"-I/scratch/{user.title()}2/include -L{home}/lib",
    )
    assert (result.returncode, result.stderr, hal.parse(result.stdout)) == (0, "", kp.cpu())
    folded = "\n".join(textwrap.fill(line, 80) for line in result.stdout.splitlines())
    assert hal.parse(folded) == kp.cpu()
    for line in [
        f"kernelpick: {kp.__version__}",
        "mode: efficient, from KERNELPICK_MODE",
        "threads: 3, from OMP_NUM_THREADS",
        "Bad variable: KERNELPICK_DISABLE: unknown CPU feature 'avx3'",
        "Bad variable: KERNELPICK_THRAEDS",
        "CXXFLAGS: -I/scratch/<user>2/include -L~/lib",
        "bad: did not load: OSError: ~/site/bad.py on <host>",
        "the tuning file ~/tuning.json cannot be used",
    ]:
        assert line in result.stdout
    assert not {user, host, getpass.getuser()} & set(result.stdout.replace("/", " ").split())


def test_the_version_is_the_packages():
    from importlib.metadata import version

    assert kp.__version__ == version("kernelpick")


@on_x86_linux
def test_run_says_what_is_wrong(run, monkeypatch, tmp_path):
    script = tmp_path / "shim"
    script.write_text("#!/usr/bin/env bash\n"), script.chmod(0o755)
    for name, words, cause in [
        ("neoverse_v1", ["true"], "this machine's programs are for x86_64"),
        ("zen3", ["no-such-program"], "no such program"),
        ("zen3", ["timeout", "9", "true"], "goes through timeout"),
        ("zen3", [script], "goes through bash"),
    ]:
        status, _, errors = run("run", "--cpu", dump(name), "--", *words)
        assert (status, cause in errors) == (2, True)
    monkeypatch.setenv("PATH", "")
    assert "apt-get install qemu-user" in run("run", "--cpu", dump("zen3"), "--", sys.executable)[2]


@on_x86_linux
@pytest.mark.thorough
def test_run_is_that_machine(monkeypatch, tmp_path):
    path = os.pathsep.join([str(Path(qemu(monkeypatch)).parent), os.environ["PATH"]])
    script = tmp_path / "ask"
    script.write_text(
        f"#!{sys.executable}\nimport sys, kernelpick\nprint(kernelpick.cpu().to_json())"
        "; sys.exit(int(sys.argv[2]))"
    )
    script.chmod(0o755)
    for name in ("rhel7-ivybridge", "zen4"):
        result = command("run", "--cpu", dump(name), "--", script, "--cpu", "7", PATH=path)
        given, wanted = hal.parse(result.stdout), named(name)
        assert (result.returncode, given.vendor, given.features <= wanted.features) == (
            7,
            wanted.vendor,
            True,
        )
        missing = result.stderr.partition("cannot give ")[2].partition(",")[0].split()
        assert (set(missing), "avx" in missing) == (wanted.features - given.features, False)

    (tmp_path / "wide.c").write_text(
        'int main() { asm("vpaddd %ymm0, %ymm1, %ymm2; clwb (%rsp)"); return 0; }'
    )
    subprocess.run(["cc", "wide.c", "-o", "wide"], cwd=tmp_path, check=True)
    statuses = [
        command("run", "--cpu", dump(name), "--", tmp_path / "wide", PATH=path).returncode
        for name in ("rhel7-ivybridge", "zen3")
    ]
    assert statuses == [-signal.SIGILL, 0]


def test_on_arm_the_nearest_model_with_nothing_more_is_taken():
    models = {
        "cortex-a53": named("cortex_a72"),
        "neoverse-n1": named("neoverse_n1"),
        "neoverse-v1": named("amazon-neoverse_v1"),
    }
    for name, model in [
        ("cortex_a72", "cortex-a53"),
        ("asahi-m1", "neoverse-n1"),
        ("amazon-neoverse_v1", "neoverse-v1"),
    ]:
        assert emulation_of(named(name), "qemu", lambda words: models.get(words[-1])).command == [
            "qemu",
            "-cpu",
            model,
        ]
