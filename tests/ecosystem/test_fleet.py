"""The fleet example, on a real local cluster."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import kernelpick as kp

EXAMPLES = Path(__file__).parents[2] / "examples"

# Each worker is spawned, and so runs all but the last lines again.
SCRIPT = f"""
import sys

def stay_local(event, arguments):
    if event in ("socket.bind", "socket.connect") and arguments[1][0] != "127.0.0.1":
        print("not loopback:", event, arguments[1], flush=True)
        raise OSError("not loopback")

sys.addaudithook(stay_local)
sys.path.insert(0, {str(EXAMPLES)!r})
import fleet

if __name__ == "__main__":
    fleet.main()
"""


def test_workers_with_different_features_agree(tmp_path, monkeypatch):
    monkeypatch.setenv("DASK_TEMPORARY_DIRECTORY", str(tmp_path))
    (tmp_path / "main.py").write_text(SCRIPT)
    result = subprocess.run(
        [sys.executable, tmp_path / "main.py"], capture_output=True, text=True, timeout=200
    )
    assert result.returncode == 0, result.stderr
    assert "not loopback" not in result.stdout
    table, hardware, workers = result.stdout.split("\n\n")
    rows = {name: rest for name, *rest in map(str.split, table.splitlines()[1:])}
    assert list(rows) == ["newest", "older", "oldest"]
    assert all(float(error) <= 2e-5 for _, _, error in rows.values())

    # The best kernel here, and one that needs nothing: they differ on any CPU that has vector kernels.
    layer = kp.matmul_nbits.prepack(**kp.quantize(np.ones((1536, 576), np.float32)), compute="int8")
    assert rows["newest"][1] == layer.explain(np.ones((16, 576), np.float32)).chosen
    assert rows["oldest"][1] == "portable"

    features, common = kp.cpu().features, set(workers.partition(":")[2].split())
    assert set(hardware.partition(":")[2].split()) == features
    assert not common & {"avx", "avx2", "fma", "avx512f", "neon", "dotprod", "sme"}
    assert features & {"sse2", "sse4_2"} <= common <= features
