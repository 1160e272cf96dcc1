"""The whole package on emulated CPUs, where an instruction that they lack is fatal."""

import os
import shutil

import pytest
from support import run_python

import kernelpick as kp

pytestmark = [
    pytest.mark.skipif(kp.cpu().arch != "x86_64", reason="emulates x86-64"),
    pytest.mark.skipif(
        not shutil.which("qemu-x86_64") and not os.environ.get("CI"), reason="needs qemu-user"
    ),
]

CODE = """
    import ml_dtypes, pickle
    with kp.trace() as calls:
        for dtype in (np.float32, np.float16, ml_dtypes.bfloat16):
            for m, order in [(1, "C"), (1, "F"), (30, "C"), (30, "F")]:
                x, w = np.ones((m, 70), dtype), np.ones((70, 70), dtype, order)
                assert (kp.matmul(x, w, activation="gelu") == 70).all()
                assert (pickle.loads(pickle.dumps(kp.gemm.prepack(b=w)))(x, 2.0) == 72).all()
        for m in (1, 30):
            x, w = np.full((m, 70), 255, np.float32), np.ones((70, 70), np.int8)
            for compute in ("float", "int8"):
                layer = kp.matmul_nbits.prepack(**kp.quantize(w * 0.5, symmetric=False), compute=compute)
                assert np.allclose(pickle.loads(pickle.dumps(layer))(x), 255 * 35)
            layer = kp.dynamic_quantize_matmul.prepack(b=w, scale=1)
            assert (pickle.loads(pickle.dumps(layer))(x) == 255 * 70).all()
    try:
        kp.matmul(a, a, kernel="avx512")
    except kp.DispatchError:
        print(*{call.kernel.split("_")[0] for call in calls}, kp.cpu().why_not("avx"))
"""


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("Nehalem", "portable absent"),
        ("Haswell,-xsave", "portable present, but not enabled by the OS"),
        ("Haswell,-avx2", "portable None"),
        ("Haswell", "avx2 None"),
    ],
)
def test_only_what_the_cpu_has_is_run(model, expected):
    result = run_python(CODE, ["qemu-x86_64", "-cpu", model], OPENBLAS_NUM_THREADS="1")
    assert (result.returncode, result.stdout.strip()) == (0, expected), result.stderr
