"""Compares the cycle model with timings that others have published for Ascend chips.

The rates in src/targets/architecture.cpp are fitted to the calibration rows alone. The kernels here
are rewritten from each source's description, and are not its code.
"""

import argparse
import statistics

import numpy as np

import tilewright as tw
import tilewright.language as T
from tilewright.dtypes import numpy_dtype

CORES = {"910b": 24, "Ascend910B3": 20, "a3": 24, "950": 32}


def add(chip, cores, tile_bytes, stages):
    """float16, 8192 x 8192, with an equal share for each core."""
    cells, tile = 8192 * 8192, tile_bytes // 2
    steps = tw.cdiv(cells, tile)

    @T.prim_func
    def main(
        X: T.Tensor(cells, "float16"), Y: T.Tensor(cells, "float16"), Z: T.Tensor(cells, "float16")
    ):
        with T.Kernel(cores, is_npu=True) as (cid, _):
            x = T.alloc_ub(tile, "float16")
            y = T.alloc_ub(tile, "float16")
            for step in T.Pipelined(T.ceildiv(steps - cid, cores), num_stages=stages):
                T.copy(X[(step * cores + cid) * tile], x)
                T.copy(Y[(step * cores + cid) * tile], y)
                T.vadd(x, y, x)
                T.copy(x, Z[(step * cores + cid) * tile])

    kernel = tw.compile(main, out_idx=-1, pass_configs={"npuir.enable_auto_multi_buffer": False})
    return tw.profile(kernel, *[np.empty(cells, "float16")] * 2, chip=chip)


def matmul(chip, size, tile, dtype="float16", out="float16", fractal_b=False):
    """Each core takes tiles in turn, and L1 holds two steps. Sizes are m, n, k."""
    (M, N, K), (bm, bn, bk), cores = size, tile, CORES[chip]
    across = tw.cdiv(N, bn)
    tiles = tw.cdiv(M, bm) * across
    # Tiles go row by row through bands of columns, so that a band of B stays in L2.
    band = 16 if across % 16 == 0 else across
    per_band = tiles // across * band
    # In the zN layout, a tile of B is a few long runs.
    b_shape = (across, K, bn) if fractal_b else (1, K, N)

    @T.prim_func
    def main(A: T.Tensor((M, K), dtype), B: T.Tensor(b_shape, dtype), C: T.Tensor((M, N), out)):
        with T.Kernel(min(cores, tiles), is_npu=True) as (cid, _):
            a = T.alloc_L1((bm, bk), dtype)
            b = T.alloc_L1((bk, bn), dtype)
            c = T.alloc_L0C((bm, bn), "int32" if dtype == "int8" else "float32")
            for turn in T.serial(T.ceildiv(tiles - cid, cores)):
                task = turn * cores + cid
                place = task // per_band * band + task % band
                row, column = task % per_band // band * bm, place * bn
                m, n = T.min(bm, M - row), T.min(bn, N - column)
                panel, first = (place, 0) if fractal_b else (0, column)
                for k in T.Pipelined(K // bk, num_stages=2):
                    T.copy(A[row : row + m, k * bk : k * bk + bk], a[:m, :])
                    T.copy(B[panel, k * bk : k * bk + bk, first : first + n], b[:, :n])
                    T.gemm(a, b, c, size=[m, bk, n], initC=k == 0)
                T.copy(c[:m, :n], C[row : row + m, column : column + n])

    inputs = [np.empty(shape, numpy_dtype(dtype)) for shape in ((M, K), b_shape)]
    return tw.profile(tw.compile(main, out_idx=-1), *inputs, chip=chip)


def calibration():
    """Huawei's asc-devkit: add_high_performance and matmul_basic_api_high_performance."""
    for chip, cores, tile_bytes, stages, published in [
        ("910b", 1, 8192, 1, 6909.6),
        ("910b", 48, 8192, 1, 306.6),
        ("910b", 48, 32768, 1, 268.5),
        ("910b", 48, 32768, 2, 264.0),
        ("950", 64, 8192, 1, 310.5),
        ("950", 64, 43520, 1, 251.7),
        ("950", 64, 43520, 2, 247.7),
    ]:
        name = f"add, {chip}, {cores} cores, {stages} x {tile_bytes / 1024:g} KiB"
        yield name, published, add(chip, cores, tile_bytes, stages).microseconds
    for chip, tile, total, pipes in [
        ("910b", (128, 256, 64), 4121, {"M": 3082, "MTE1": 2538, "MTE2": 3552, "FIX": 160}),
        ("950", (256, 256, 64), 2572, {"M": 2565, "MTE1": 828, "MTE2": 1874, "FIX": 222}),
    ]:
        result = matmul(chip, (8192,) * 3, tile)
        yield f"matmul 8192^3, {chip}", total, result.microseconds
        busy = {pipe.name: pipe.microseconds for pipe in result.pipes}
        for pipe, published in pipes.items():
            yield f"  pipe {pipe}", published, busy[f"Cube {pipe}"]


# CATLASS, 11_matmul_optimization: one problem, with two tilings and their times.
PAIRS = [
    ("Ascend910B3", (1024, 576, 6144), {}, {(128, 256, 256): 72.5, (256, 128, 256): 48.6}),
    (
        "Ascend910B3",
        (20, 6144, 16384),
        {"fractal_b": True},
        {(128, 256, 256): 181.4, (32, 320, 128): 139.6},
    ),
    (
        "910b",
        (1, 768, 5120),
        {"dtype": "float32", "out": "float32"},
        {(128, 128, 256): 36.3, (16, 32, 1024): 15.5},
    ),
]

# PTO-ISA's gemm_performance, and CATLASS's examples 44 and 05_aswt. The tilings are assumed.
SINGLES = [
    (
        "a3",
        (128, 256, 256),
        {"out": "float32"},
        {(1536,) * 3: 38.8, (3072,) * 3: 206.7, (6144,) * 3: 1506, (7680,) * 3: 3168},
    ),
    (
        "910b",
        (128, 256, 512),
        {"dtype": "int8", "out": "bfloat16"},
        {(512, 4096, 1024): 33.3, (1024, 4096, 1024): 42.7, (128, 16384, 2048): 53.8},
    ),
    (
        "950",
        (256, 256, 128),
        {"out": "float32"},
        {(1024,) * 3: 14.95, (2048, 2048, 256): 11.95, (1024, 2368, 2048): 45.88},
    ),
]


def describe(chip, size, tile, options):
    shapes = ["x".join(map(str, extents)) for extents in (size, tile)]
    return f"{options.get('dtype', 'float16')} {shapes[0]}, tile {shapes[1]}, {chip}"


def pairs():
    for chip, size, options, times in PAIRS:
        for tile, published in times.items():
            estimate = matmul(chip, size, tile, **options).microseconds
            yield describe(chip, size, tile, options), published, estimate


def singles():
    for chip, tile, options, times in SINGLES:
        for size, published in times.items():
            estimate = matmul(chip, size, tile, **options).microseconds
            yield describe(chip, size, tile, options), published, estimate


def show(title, rows):
    rows = list(rows)
    print(f"\n{title:<58}{'published':>10}{'model':>10}{'error':>8}")
    for name, published, estimate in rows:
        print(f"{name:<58}{published:>10.1f}{estimate:>10.1f}{estimate / published - 1:>+8.0%}")
    errors = [abs(estimate / published - 1) for _, published, estimate in rows]
    print(f"median error {statistics.median(errors):.0%}, largest {max(errors):.0%}")
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calibration", action="store_true", help="leave out the held-out rows")
    options = parser.parse_args()
    show("Calibration, in microseconds", calibration())
    if options.calibration:
        return
    rows = show("Held out: pairs of tilings", pairs())
    right = sum((a[1] < b[1]) == (a[2] < b[2]) for a, b in zip(rows[::2], rows[1::2], strict=True))
    print(f"{right} of {len(PAIRS)} pairs are in the right order")
    show("Held out: single timings", singles())


if __name__ == "__main__":
    main()
