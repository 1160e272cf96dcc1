"""The command `bench`: an op's workloads, or our products beside NumPy."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any

from kernelpick._cli.kernels import add_plugin_option, find_ops
from kernelpick._cli.output import print_json, print_table, progress_bar
from kernelpick.registry.tuning.timing import best_times, format_seconds

_SHAPES = ["4x4x4", "64x64x64", "1x576x1536", "4x2048x2048", "16x1536x576", "128x768x3072", "1024x1024x1024"]
_ROUNDS, _SECONDS_A_ROUND = 5, 0.015
_PRODUCTS = ("matmul", "gemm")

_EXAMPLES = """\
  kernelpick bench attention softmax      each workload of these ops
  kernelpick bench                        a standard set of products, beside NumPy
  kernelpick bench 1x576x1536 --op gemm   a product of your own size, beside NumPy
"""


def add_commands(commands: argparse._SubParsersAction[Any]) -> None:
    parser = commands.add_parser(
        "bench",
        help="time an op's workloads, or products beside NumPy",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "targets", nargs="*", metavar="OP|MxKxN", help="ops that have workloads, or the sizes of products"
    )
    parser.add_argument("--op", help="the product: matmul (default) or gemm; any other op is as if named")
    parser.add_argument("--dtype", help="of products: float32 (default), float16 or bfloat16")
    parser.add_argument("--threads", type=int, help="for NumPy too; default: KERNELPICK_THREADS, or 1")
    add_plugin_option(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=_bench)


def _measure(op_name: str, sizes: tuple[int, ...], dtype: Any, threads: int) -> dict[str, Any]:
    import numpy as np

    import kernelpick as kp

    (m, k, n), op, random = sizes, getattr(kp, op_name), np.random.default_rng(0)
    a, b = (random.standard_normal(shape, np.float32).astype(dtype) for shape in [(m, k), (k, n)])
    packed = op.prepack(b=b)
    # NumPy has no fast product in half precision, so it gets the same numbers as float32.
    wide_a, wide_b = a.astype(np.float32, copy=False), b.astype(np.float32, copy=False)
    contenders: list[Callable[[], Any]] = [
        lambda: np.matmul(wide_a, wide_b),
        lambda: op(a, b),
        lambda: packed(a),
    ]
    with kp.trace() as calls:
        want, *results = (call() for call in contenders)
    error = max(float(np.abs(result - want).max() / np.abs(want).max()) for result in results)
    # The pause lets the last one's workers stop spinning.
    numpy_seconds, seconds, prepacked_seconds = best_times(
        contenders, _ROUNDS, _SECONDS_A_ROUND, pause=0.15 if threads > 1 else 0
    )
    return {
        "op": op_name,
        **dict(zip("mkn", sizes, strict=True)),
        "kernel": calls[0].kernel,
        "prepacked_kernel": calls[1].kernel,
        "numpy_seconds": numpy_seconds,
        "seconds": seconds,
        "prepacked_seconds": prepacked_seconds,
        "ratio": numpy_seconds / seconds,
        "prepacked_ratio": numpy_seconds / prepacked_seconds,
        "agrees": error <= {"float32": 2e-5, "float16": 2e-3, "bfloat16": 1e-2}[dtype.name],
    }


def _row(result: dict[str, Any]) -> list[str]:
    return [
        "{m}x{k}x{n}".format(**result),
        result["kernel"] + ("" if result["agrees"] else " WRONG"),
        format_seconds(result["numpy_seconds"]),
        format_seconds(result["seconds"]),
        f"{result['ratio']:.2f}x",
        f"{result['prepacked_ratio']:.2f}x",
    ]


def _bench(args: argparse.Namespace) -> int:
    from threadpoolctl import threadpool_limits

    import kernelpick as kp
    from kernelpick._cli.bench_workloads import bench_workloads
    from kernelpick.registry.options import in_force

    sizes = [word for word in args.targets if word[:1].isdigit()]
    names = [word for word in args.targets if word not in sizes]
    if args.op not in (None, *_PRODUCTS):
        names.append(args.op)
    ops = find_ops(list(dict.fromkeys(names)), args.plugin)
    if names and (sizes or args.dtype is not None or args.op in _PRODUCTS):
        given = sizes[0] if sizes else f"--op {args.op}" if args.dtype is None else "--dtype"
        raise ValueError(
            f"{given} does not go with {names[0]}, whose workloads have their own sizes and types; "
            "to time a product of your own, name no op, as in: bench 128x768x3072 --op gemm --dtype float16"
        )
    threads = args.threads if args.threads is not None else in_force().threads or 1
    with kp.options(threads=threads), threadpool_limits(threads, "blas"):
        if names:
            return bench_workloads(ops, threads, args.json)
        dtype = "float32" if args.dtype is None else args.dtype
        return _bench_products(args.op or "matmul", sizes or _SHAPES, dtype, threads, args.json)


def _bench_products(op_name: str, texts: list[str], type_name: str, threads: int, as_json: bool) -> int:
    from threadpoolctl import threadpool_info

    import kernelpick as kp
    from kernelpick._cli.shapes import read_dtype, read_sizes
    from kernelpick._ops.floats import KERNEL_FLOATS

    shapes, dtype = [read_sizes(text) for text in texts], read_dtype(type_name)
    if any(len(sizes) != 3 or 0 in sizes for sizes in shapes):
        raise ValueError("a product has three sizes of at least 1, as in 128x768x3072")
    if dtype.name not in KERNEL_FLOATS:
        raise ValueError(f"--dtype must be one of {', '.join(KERNEL_FLOATS)}, not {dtype.name}")

    results, bar = [], progress_bar()
    with bar:
        task = bar.add_task("", total=len(shapes))
        for done, sizes in enumerate(shapes):
            bar.update(task, description="x".join(map(str, sizes)), completed=done, refresh=True)
            try:
                results.append(_measure(op_name, sizes, dtype, threads))
            except kp.DispatchError as error:
                raise ValueError(error) from None

    blas = ", ".join(
        f"{pool['internal_api']} {pool.get('architecture', '')}".strip()
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    )
    if as_json:
        print_json(
            {"cpu": kp.cpu().name, "threads": threads, "dtype": dtype.name, "blas": blas, "results": results}
        )
    else:
        title = f"{op_name} in {dtype.name} on {threads} thread{'s' * (threads > 1)}, beside NumPy in float32"
        headers = ["MxKxN", "kernel", "NumPy", "kernelpick", "speed-up", "prepacked"]
        print_table(
            map(_row, results),
            headers=headers,
            title=title + (f" ({blas})" if blas else ""),
            numbers=range(2, 6),
        )
    return 0 if all(result["agrees"] for result in results) else 1
