"""The AArch64 wheel for Linux holds every SME kernel, whether or not the machine that tests it has SME."""

import kernelpick as kp

ops = [op for name in kp.__all__ if isinstance(op := getattr(kp, name), type(kp.matmul))]
built = {f"{op.name}.{each.name}": each.built for op in ops for each in op.kernels if "sme" in each.needs}
assert {"matmul.sme1", "matmul.sme2"} <= built.keys()
assert all(built.values()), f"not built: {[name for name in built if not built[name]]}"
print(f"{len(built)} SME kernels are built")
