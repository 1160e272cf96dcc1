"""The tuning file."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import kernel_of, run_python
from tuning_support import X, costing, json_values, spoilt, stored

import kernelpick as kp
from kernelpick.registry.selection.selector import Winner
from kernelpick.registry.tuning import file, identity, tuner, winners
from kernelpick.registry.tuning.lines import Span

SAMPLE = json.loads((Path(__file__).parents[1] / "samples/tuning_v1.json").read_text())
SAMPLE_2 = json.loads((Path(__file__).parents[1] / "samples/tuning_v2.json").read_text())
OURS = SAMPLE_2 | {"cpu": identity.this_cpu()}


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())


def test_version_1_still_decides(path, monkeypatch):
    write(path, SAMPLE)
    monkeypatch.setattr(file, "this_cpu", lambda: SAMPLE["cpu"])
    ((setting, calls),) = file.read(path).items()
    assert (setting.op, setting.kernel_set, setting.threads) == ("gemm", "0123456789abcdef", 2)
    assert calls[file.Call("a=float32[4, 8], b=float32[8, 2] packed", (4, 2))] == Winner("avx2", "mine", None)

    monkeypatch.setattr(winners, "setting_of", lambda *_: setting)
    winners.reload()
    a, b = X[:32].reshape(8, 4).T, X[:16].reshape(2, 8)
    choice = kp.gemm.explain(a, b, alpha=3, trans_b=True).candidates[0]
    assert (choice.name, choice.reason) == ("portable", "tuned: 1.25 times as fast as avx2_small")


def test_tuning_keeps_the_winners_of_a_version_1_file(twice, path):
    write(path, SAMPLE | {"cpu": identity.this_cpu()})
    before = file.read(path)
    kp.tune(twice(usual=costing(4), rival=costing(2)))
    assert json.loads(path.read_text())["version"] == 2
    assert before.items() < file.read(path).items()


def test_version_2_decides_between_sizes_too(path, monkeypatch):
    write(path, SAMPLE_2)
    monkeypatch.setattr(file, "this_cpu", lambda: SAMPLE_2["cpu"])
    (setting,) = file.read(path)
    monkeypatch.setattr(winners, "setting_of", lambda *_: setting)
    winners.reload()
    b = np.ones((8, 2), np.float32)
    reasons = {
        m: kp.matmul.explain(np.ones((m, 8), np.float32), b).candidates[0].reason for m in range(3, 18)
    }
    assert reasons[4] == "tuned: 1.25 times as fast as avx2"
    assert reasons[9] == "tuned: 1.10 times as fast as avx2, for sizes between 4 and 16"
    assert [m for m, reason in reasons.items() if reason.startswith("tuned")] == list(range(4, 17))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (json.dumps(OURS).encode()[:-9], "not valid JSON"),
        (b"\x80\x04K\x01.", "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b" " * (file.MAX_BYTES + 1), "larger than 16 MiB"),
        ({"editor": "vi"}, "lacks"),
        (OURS | {"version": 3}, "version 3"),
        (OURS | {"settings": [{"op": 3}]}, '"op" must be a string, not 3'),
        (SAMPLE, "another CPU"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_file_is_left_alone_with_one_warning(twice, path, caplog, run, content, cause):
    write(path, content)
    before = path.read_bytes()
    winners.reload()
    ran = path.parent.with_name("ran")
    op = twice(usual=costing(4), rival=costing(2, lambda x: ran.touch()))
    assert [kernel_of(op, X), kernel_of(op, X[:3]), op.explain(X).chosen] == ["usual"] * 3
    with pytest.raises(ValueError, match=f"{cause}.*left as it is"):
        kp.tune(op)
    assert run(op.name)[0] == run("--forget")[0] == 2
    (message,) = caplog.messages
    assert cause in message
    assert str(path) in message
    assert (path.read_bytes(), list(path.parent.iterdir()), ran.exists()) == (before, [path], False)


def test_a_pipe_is_not_opened(path):
    path.parent.mkdir()
    os.mkfifo(path)
    with pytest.raises(ValueError, match="not a regular file"):
        kp.tune(kp.matmul)


def test_a_place_that_cannot_be_written_is_reported_first(twice, path, monkeypatch):
    op = twice(usual=costing(4), rival=costing(2))
    monkeypatch.setattr(tuner, "hold_contest", lambda *_: pytest.fail("time was spent"))
    path.parent.touch()
    with pytest.raises(OSError, match=r"cannot be written.*KERNELPICK_TUNING"):
        kp.tune(op)
    path.parent.unlink()
    write(path, OURS)
    monkeypatch.setattr(os, "access", lambda *_: False)  # permissions would not stop root
    with pytest.raises(PermissionError, match="read-only"):
        kp.tune(op)


def test_a_failed_write_keeps_the_old_file(twice, path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    write(path, OURS)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space left"):
        kp.tune(twice(usual=costing(4), rival=costing(2)))
    assert json.loads(path.read_text()) == OURS
    assert not list(path.parent.glob("*.new"))


def test_other_results_a_link_and_permissions_are_kept(twice, path, tmp_path):
    write(real := tmp_path / "real.json", OURS)
    real.chmod(0o640)
    path.parent.mkdir()
    path.symlink_to(real)
    before, ops = stored(path), [twice(usual=costing(4), rival=costing(2)) for _ in range(2)]
    for op in ops:
        kp.tune(op)
    assert stored(real) == before | {(op.name, "x=float32[40]"): "rival" for op in ops}
    assert (path.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)


def test_processes_that_write_at_once_lose_nothing(path):
    code = """
        import os
        from kernelpick.registry.tuning import file
        for threads in range(25):
            setting = file.Setting(str(os.getpid()), "", (), threads)
            file.update(file.location(), lambda old: old | {setting: {}})
            file.read(file.location())
    """
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: run_python(code, KERNELPICK_TUNING=str(path)), range(3)))
    assert [each.stderr for each in results] == [""] * 3
    assert len(file.read(path)) == 75


def test_only_the_latest_settings_of_an_op_are_kept(twice, path, monkeypatch):
    monkeypatch.setattr(tuner, "MAX_SETTINGS", 2)
    op = twice(usual=costing(4), rival=costing(2))
    for threads in (1, 2, 1, 3):
        with kp.options(threads=threads):
            kp.tune(op)
    assert [setting.threads for setting in file.read(path)] == [1, 3]


def test_cpus_that_share_a_home_have_a_file_each(monkeypatch):
    monkeypatch.delenv("KERNELPICK_TUNING")
    ours = file.location()
    monkeypatch.setattr(file, "this_cpu", lambda: SAMPLE["cpu"])
    assert file.location() != ours
    assert file.location().parent == ours.parent


def test_a_kernel_set_is_the_same_in_every_process():
    code = """
        from kernelpick.registry.tuning.identity import kernel_set
        kp.matmul.register(name="mine")(lambda a, b: [x for x in a if x in {"p", "q", "r", "s"}])
        print(kernel_set(kp.matmul.kernels))
    """
    (digest,) = {run_python(code, PYTHONHASHSEED=seed).stdout.strip() for seed in "12"}
    assert len(digest) == 16


sizes = st.lists(st.integers(0, 2**40), max_size=3).map(tuple)
settings = st.builds(file.Setting, st.text(), st.text(), st.lists(st.text()).map(tuple), st.integers(1, 1024))
wins = st.builds(
    Winner, st.text(), st.text(), st.none() | st.floats(1, 1e6), st.lists(st.text()).map(tuple), st.none()
)


calls = st.dictionaries(st.builds(file.Call, st.text(), sizes), st.none() | wins)
spans = st.dictionaries(
    st.builds(Span, st.just("x=int8[n]"), st.integers(0, 9), st.integers(10, 2**40)), wins
)


@given(st.dictionaries(settings, st.builds(dict.__or__, calls, spans), max_size=3))
def test_what_is_written_is_read(path, contents):
    file.update(path, lambda _: contents)
    assert list(file.read(path).items()) == list(contents.items())


@given(data=st.data(), value=json_values)
def test_no_damage_stops_a_call(path, data, value):
    write(path, spoilt(OURS, data, value))
    winners.reload()
    assert kp.gemm([[2.0]], [[3.0]]) == 6
