"""Times `tw.check` against the compiled kernel, at the usual size and with ten times the work."""

import argparse
import multiprocessing
import re
import resource
import statistics
import time

import numpy as np

import tilewright as tw
import tilewright.language as T
from tilewright import samples


def normal(*shape):
    values = np.random.default_rng(0).standard_normal(shape[-1], "float32").astype("float16")
    return np.broadcast_to(values, shape).copy()


def matmul(times):
    m = 1024 * times
    return (
        samples.matmul(m, 1024, 1024, "float16", 128, 256, 64),
        normal(m, 1024),
        normal(1024, 1024),
    )


def attention(times):
    heads = 8 * times
    return samples.attention(heads, 2048, 128, "float16", 128, 128), *[normal(heads, 2048, 128)] * 3


def product(times, branches):
    """A mixed kernel, whose sums go through two slots of a workspace to the Vector cores."""
    m, size = 1024 * times, 1024

    @T.prim_func
    def main(
        A: T.Tensor((m, size), "float16"),
        B: T.Tensor((size, size), "float16"),
        Work: T.Tensor((m // 128, 2, 128, 128)),
        C: T.Tensor((m, size)),
    ):
        with T.Kernel(m // 128, is_npu=True) as (cid, vid):
            for n in T.serial(size // 128):
                with T.Scope("Cube"), T.rs("PIPE_FIX"):
                    a = T.alloc_L1((128, 128), "float16")
                    b = T.alloc_L1((128, 128), "float16")
                    sums = T.alloc_L0C((128, 128), "float32")
                    for k in T.serial(size // 128):
                        T.copy(A[cid * 128, k * 128], a)
                        T.copy(B[k * 128, n * 128], b)
                        T.gemm(a, b, sums, initC=k == 0)
                    if n >= 2:
                        T.sync_block_wait(1)
                    T.copy(sums, Work[cid, n % 2, 0, 0])
                    T.sync_block_set(0)
                with T.Scope("Vector"), T.rs("PIPE_MTE2"):
                    c = T.alloc_ub((64, 128), "float32")
                    T.sync_block_wait(0)
                    T.copy(Work[cid, n % 2, vid * 64, 0], c)
                    if n + 2 < size // 128:
                        T.sync_block_set(1)
                    if branches and c[0, 0] < 0:
                        T.vrelu(c, c)
                    T.copy(c, C[cid * 128 + vid * 64, n * 128])

    return tw.compile(main, out_idx=[-2, -1]), normal(m, size), normal(size, size)


CASES = {
    "GEMM 1024³": matmul,
    "GEMM 1024³, mixed": lambda times: product(times, False),
    "GEMM 1024³, mixed, branching on the product": lambda times: product(times, True),
    "Attention, 8 x 2048 x 128": attention,
}


def seconds(work, rounds):
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(name, times, rounds):
    """The time of a call and of a check, and how far the check raises the peak of memory."""
    kernel, *arguments = CASES[name](times)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    reports = []
    checking = seconds(lambda: reports.append(tw.check(kernel, *arguments)), rounds)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    assert reports[0].ok, reports[0]
    kernel(*arguments)
    running = seconds(lambda: kernel(*arguments), rounds)
    return f"{running * 1e3:.1f} ms | {checking * 1e3:.1f} ms | {memory / 1024:.1f} MiB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the cases")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| Kernel | Work | A call | A check | Its memory |\n|---|---|---|---|---|")
    # A fresh process for each, since the peak of memory never falls.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name in filter(re.compile(options.pattern).search, CASES):
            for times in (1, 10):
                row = pool.apply(measure, (name, times, options.rounds))
                print(f"| {name} | {times}x | {row} |", flush=True)


if __name__ == "__main__":
    main()
