"""Sends one prepacked layer to Dask workers with different CPU features, and compares their results.

    python examples/fleet.py

Needs the extra `examples`. The workers are local processes, which hide features to pass for older machines.
"""

import json
import logging
import sys
from typing import Any

import numpy as np
from distributed import Client, Nanny, Scheduler, SpecCluster
from numpy.typing import NDArray

import kernelpick as kp

# What each worker disables. Another architecture's features are allowed, and change nothing.
WORKERS = {
    "newest": [],
    "older": ["avx512f", "avx_vnni", "sme", "dotprod", "i8mm"],
    "oldest": ["avx", "neon"],
}
TOLERANCE = 2e-5  # of each kernel, against the formula


def start_cluster() -> Any:
    local = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    worker = local | {"nthreads": 1, "silence_logs": logging.ERROR}
    workers = {
        name: {"cls": Nanny, "options": worker | {"env": {"KERNELPICK_DISABLE": ",".join(disabled)}}}
        for name, disabled in WORKERS.items()
    }
    return SpecCluster(workers, {"cls": Scheduler, "options": local}, silence_logs=logging.ERROR)


def run(layer: Any, x: NDArray[np.float32]) -> tuple[NDArray[np.float32], str, kp.hal.Cpu]:
    """On a worker, where the layer was packed anew as it arrived."""
    with kp.trace() as calls:
        y = layer(x)
    return y, calls[0].kernel, kp.cpu()


def without(cpu: kp.hal.Cpu, disabled: list[str]) -> kp.hal.Cpu:
    """A Cpu is the hardware, whatever the options. This one lacks some features, and all that need them."""
    snapshot = json.loads(cpu.to_json())
    snapshot["features"] = sorted(cpu.features.difference(disabled))
    return kp.hal.parse(json.dumps(snapshot))


def main() -> None:
    random = np.random.default_rng(0)
    x, w = random.standard_normal((16, 576), np.float32), random.standard_normal((1536, 576), np.float32)
    weights = kp.quantize(w, bits=4)
    layer = kp.matmul_nbits.prepack(**weights, compute="int8")
    expected = kp.matmul_nbits.reference(x, **weights, compute="int8")

    with start_cluster() as cluster, Client(cluster) as client:
        sent = client.scatter(layer, broadcast=True)
        futures = {name: client.submit(run, sent, x, workers=[name], pure=False) for name in WORKERS}
        answers = client.gather(futures)

    hardware, in_use, errors = [], [], []
    print(f"{'worker':8} {'features':>8}  {'kernel':20} error")
    for name, (y, kernel, cpu) in answers.items():
        hardware.append(cpu)
        in_use.append(without(cpu, WORKERS[name]))
        errors.append(np.abs(y - expected).max() / np.abs(expected).max())
        print(f"{name:8} {len(in_use[-1].features):8}  {kernel:20} {errors[-1]:.1e}")
    print("\nCommon to the hardware:", *sorted(kp.hal.common(hardware).features))
    print("\nCommon to the workers:", *sorted(kp.hal.common(in_use).features))
    if not all(error <= TOLERANCE for error in errors):
        sys.exit("The results do not match.")


if __name__ == "__main__":
    main()
