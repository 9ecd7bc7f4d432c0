"""Kernels that take each path of the CUDA back end, run on the harness or on a device."""

import operator
import re
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as T
from support import NUMPY, assert_equal, blames, python, sample, wide
from tilewright import samples

pytestmark = pytest.mark.any_isa


DISASSEMBLER = Path(sysconfig.get_path("purelib"), "nvidia/cu13/bin/nvdisasm")
FETCH, LOAD, STORE = "LDGSTS.E.BYPASS.128", "LDG.E.128", "STG.E.128"


def on_cuda(program, out_idx=-1):
    return tw.compile(program, out_idx=out_idx, target="cuda")


def whole(rng, shape, dtype):
    """Numbers whose products add up exactly, in any order."""
    if "int" in dtype:
        return sample(rng, shape, dtype)
    return rng.integers(-3, 4, shape).astype(NUMPY[dtype])


def product(dtypes, tile, a_transpose=False, b_transpose=False, stages=3):
    M, N, K = T.dynamic("M, N, K")
    rows, columns, depth = tile

    def turned(first, second, transpose):
        return (second, first) if transpose else (first, second)

    @T.prim_func
    def main(
        A: T.Tensor(turned(M, K, a_transpose), dtypes[0]),
        B: T.Tensor(turned(K, N, b_transpose), dtypes[1]),
        C: T.Tensor((M, N), dtypes[2]),
    ):
        with T.Kernel(T.ceildiv(N, columns), T.ceildiv(M, rows)) as (x, y):
            a = T.alloc_shared(turned(rows, depth, a_transpose), dtypes[0])
            b = T.alloc_shared(turned(depth, columns, b_transpose), dtypes[1])
            c = T.alloc_fragment((rows, columns), dtypes[2])
            for k in T.Pipelined(T.ceildiv(K, depth), num_stages=stages):
                T.copy(A[turned(y * rows, k * depth, a_transpose)], a)
                T.copy(B[turned(k * depth, x * columns, b_transpose)], b)
                T.gemm(a, b, c, initC=k == 0, a_transpose=a_transpose, b_transpose=b_transpose)
            T.copy(c, C[y * rows, x * columns])

    return on_cuda(main)


HALVES = ("float16", "float16", "float32")
BYTES = ("int8", "int8", "int32")


@pytest.mark.parametrize(
    ("dtypes", "tile", "a_transpose", "b_transpose", "size", "marks"),
    [
        (HALVES, (64, 64, 32), False, False, (70, 72, 168), ["fetch_run", "matrices<f16, false>"]),
        (HALVES, (64, 32, 64), True, True, (72, 40, 136), ["fetch_run", "matrices<f16, true>"]),
        (HALVES, (32, 48, 16), False, False, (33, 50, 37), ["fetch_run"]),
        (HALVES, (24, 20, 40), False, False, (30, 24, 88), ["matrices<f16, false>"]),
        (("bfloat16", "bfloat16", "float32"), (16, 128, 32), False, True, (5, 130, 64), ["Sums<"]),
        (("float16",) * 3, (80, 72, 48), False, False, (81, 72, 48), ["gemm_in_memory"]),
        (BYTES, (64, 64, 64), False, False, (65, 80, 208), ["matrices<i8, false>"]),
        (("uint8", "int8", "int32"), (32, 32, 128), False, True, (32, 33, 144), ["<i8, true>"]),
        (("int8", "uint8", "int32"), (32, 24, 40), True, False, (48, 32, 50), ["cells<i8>"]),
        (("float32",) * 3, (32, 64, 16), False, False, (37, 68, 52), ["cells<f32>"]),
    ],
)
def test_a_pipelined_product_is_exact_in_each_layout(
    rng, dtypes, tile, a_transpose, b_transpose, size, marks
):
    m, n, k = size
    kernel = product(dtypes, tile, a_transpose, b_transpose)
    source = kernel.get_kernel_source("cuda")
    assert all(mark in source for mark in marks)
    a, b = whole(rng, (m, k), dtypes[0]), whole(rng, (k, n), dtypes[1])
    stored = [x.T.copy() if turn else x for x, turn in [(a, a_transpose), (b, b_transpose)]]
    assert_equal(kernel(*stored), wide(a) @ wide(b))


def test_a_pipeline_runs_loops_of_any_length(rng):
    kernel = product(HALVES, (16, 16, 16), stages=4)
    for depth in (0, 8, 32, 48, 64, 152):
        a, b = whole(rng, (16, depth), "float16"), whole(rng, (depth, 16), "float16")
        assert_equal(kernel(a, b), wide(a) @ wide(b))


def test_a_float32_product_keeps_all_its_digits(rng):
    a, b = sample(rng, (32, 64)), sample(rng, (64, 64))
    result = product(("float32",) * 3, (32, 64, 16))(a, b)
    assert np.all(np.abs(result - wide(a) @ wide(b)) < 2**-21 * (np.abs(a) @ np.abs(b)))


def test_tiles_beyond_shared_memory_go_to_a_workspace(rng):
    kernel = product(("float32",) * 3, (8, 8, 4096))
    assert "scratch" in kernel.get_kernel_source("cuda")
    # More blocks than run at once, so that each part of the workspace serves several.
    a, b = whole(rng, (24, 20), "float32"), whole(rng, (20, 16), "float32")
    assert_equal(kernel(a, b), a @ b)


def test_attention_keeps_its_scores_and_weights_in_registers(rng):
    kernel = on_cuda(samples.attention(2, 100, 32, "float16", 64, 32).program)
    source = kernel.get_kernel_source("cuda")
    assert "Registers<f16" in source
    assert "gemm_in_memory" not in source
    q, k, v = (sample(rng, (2, 100, 32), "float16") for _ in range(3))
    scores = wide(q) @ wide(k).swapaxes(1, 2) * 32**-0.5
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    exact = weights / weights.sum(-1, keepdims=True) @ wide(v)
    np.testing.assert_allclose(kernel(q, k, v), exact, rtol=0, atol=2e-3)


@pytest.mark.parametrize("columns", [5, 200, 4104])
def test_softmax_reduces_rows_within_a_thread_a_warp_or_a_block(rng, columns):
    kernel = on_cuda(samples.softmax(9, columns, "float32", 8 if columns > 5 else 256).program)
    assert "reinterpret_cast" not in kernel.get_kernel_source("cuda")
    x = sample(rng, (9, columns))
    exact = np.exp(wide(x)) / np.exp(wide(x)).sum(1, keepdims=True)
    np.testing.assert_allclose(kernel(x), exact, rtol=2e-6)


def test_sums_do_not_depend_on_the_order_of_threads_or_on_alignment(rng):
    kernel = on_cuda(samples.rms_norm(20, 1000, "float32", block_M=8).program)
    x, w = sample(rng, (20, 1000)), sample(rng, 1000)
    first = kernel(x, w)
    np.testing.assert_allclose(first, x / np.sqrt((wide(x) ** 2).mean(1)[:, None] + 1e-6) * w, 1e-6)
    shifted = np.empty(x.size + 1, x.dtype)[1:].reshape(x.shape)
    shifted[:] = x
    for again in (x, x, shifted):
        assert_equal(kernel(again, w), first)


def test_iterations_that_write_one_cell_keep_their_order(rng):
    @T.prim_func
    def scatter(Places: T.Tensor(300, "int32"), Out: T.Tensor(7, "int32")):
        for i in T.Parallel(300):
            Out[Places[i]] = i

    places = rng.integers(0, 7, 300, "int32")
    expected = np.zeros(7, "int32")
    for i, place in enumerate(places):
        expected[place] = i
    assert_equal(on_cuda(scatter)(places), expected)


def test_a_failed_check_among_barriers_stops_the_block_and_names_its_line(rng):
    @T.prim_func
    def pick(X: T.Tensor(10), Places: T.Tensor((4, 4096), "int32"), Out: T.Tensor((4, 1))):
        picked = T.alloc_ub((4, 4096), "float32")
        for i, j in T.Parallel(4, 4096):
            picked[i, j] = X[Places[i, j]]
        T.reduce_sum(picked, Out, dim=1)

    kernel = on_cuda(pick)
    x, places = whole(rng, 10, "float32"), rng.integers(0, 10, (4, 4096), "int32")
    assert_equal(kernel(x, places), x[places].sum(1, keepdims=True))
    places[2, 3000] = 10**9
    with blames("X[Places[i, j]]", "index 1000000000 is out of range", tw.KernelError):
        kernel(x, places)


def test_too_many_open_signals_are_reported():
    @T.prim_func
    def flood(Out: T.Tensor(2), count: T.int32):
        with T.Kernel(1, is_npu=True) as (_, vid):
            with T.Scope("Cube"), T.rs("PIPE_FIX"):
                for i in T.serial(count):
                    T.sync_block_set(i * 1000)
            with T.Scope("Vector"):
                Out[vid] = 1

    kernel = on_cuda(flood, 0)
    assert_equal(kernel(32), [1, 1])
    with blames("T.sync_block_set", "at most 32 ids", tw.KernelError):
        kernel(33)


def mixed():
    @T.prim_func
    def main(A: T.Tensor((32, 32), "float16"), C: T.Tensor((32, 32)), Sums: T.Tensor(32, "int16")):
        with T.Kernel(1, is_npu=True) as (_, vid):
            with T.Scope("Cube"), T.rs("PIPE_FIX"):
                T.gemm(A, A, C, initC=True)
                T.sync_block_set(0)
            with T.Scope("Vector"), T.rs("PIPE_MTE2"):
                T.sync_block_wait(0)
                T.atomic_add(Sums, C[Sums[vid], :])

    return on_cuda(main)


@pytest.mark.parametrize("architecture", [80, 90])
@pytest.mark.parametrize(
    ("make", "wanted"),
    [
        (lambda: samples.swiglu(4096, 4096, "bfloat16"), [LOAD, STORE]),
        (lambda: samples.softmax(4096, 4096, "float16", 4), [LOAD, STORE, "SHFL"]),
        (lambda: samples.rms_norm(4096, 4096, "float32", block_M=16), [LOAD, STORE, "SHFL"]),
        (lambda: samples.matmul(4096, 4096, 4096, "float16", 128, 128, 32), [FETCH, "HMMA"]),
        (lambda: samples.attention(8, 2000, 128, "bfloat16", 128, 64), [FETCH, "LDSM", "HMMA"]),
        (mixed, ["HMMA", "ATOM"]),
    ],
    ids=["swiglu", "softmax", "rms_norm", "matmul", "attention", "mixed"],
)
def test_the_machine_code_has_the_instructions_that_count_and_no_spill(
    tmp_path, monkeypatch, make, wanted, architecture
):
    monkeypatch.delenv("TILEWRIGHT_NVRTC", raising=False)
    path = tmp_path / "kernel.cubin"
    path.write_bytes(tw.cuda.cubin(make().get_kernel_source("cuda"), architecture))
    code = subprocess.run([DISASSEMBLER, path], capture_output=True, text=True, check=True).stdout
    assert [name for name in wanted if f" {name}" not in code] == []
    assert not re.search(r" (STL|LDL)\b", code)


@pytest.mark.parametrize("architecture", [80, 90])
def test_nvrtc_takes_every_scalar_operation_and_conversion(monkeypatch, architecture):
    real = [T.exp, T.exp2, T.log, T.log2, T.sqrt, T.rsqrt, T.sigmoid, T.tanh, T.erf, T.sin, T.cos]
    rounding = [T.floor, T.ceil, T.trunc, T.round, T.nearbyint, T.abs, operator.neg]
    binary = [T.min, T.max, T.pow, T.floordiv, T.floormod, operator.sub, operator.mul, operator.lt]
    bitwise = [operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift]

    @T.prim_func
    def everything(A: T.Tensor(2, "float64"), Out: T.Tensor(1, "float64")):
        for dtype in NUMPY:
            x, y = T.cast(A[0], dtype), T.cast(A[1], dtype)
            Out[0] += T.cast(x, "float32")
            if dtype in ("float32", "float64", "int32", "int64"):
                for function in rounding + (real if "float" in dtype else [operator.invert]):
                    Out[0] += function(x)
                for function in binary + ([] if "float" in dtype else bitwise):
                    Out[0] += function(x, y)

    monkeypatch.delenv("TILEWRIGHT_NVRTC", raising=False)
    source = on_cuda(everything).get_kernel_source("cuda")
    assert tw.cuda.cubin(source, architecture).startswith(b"\x7fELF")


def test_printing_is_refused_at_its_line():
    @T.prim_func
    def show(A: T.Tensor(4)):
        T.print(A)

    with blames("T.print(A)", "does not run on a CUDA device"):
        on_cuda(show)()


def test_a_barrier_of_all_blocks_is_refused_at_its_line():
    @T.prim_func
    def meet(A: T.Tensor(4)):
        with T.Kernel(4, is_npu=True), T.rs("PIPE_ALL"):
            T.block_barrier(0)

    with blames("T.block_barrier", "go on in another"):
        on_cuda(meet)()


def test_without_a_driver_the_source_is_there_and_a_call_says_what_is_missing(tmp_path):
    script = (
        "import tilewright as tw\n"
        "from tilewright import samples\n"
        "kernel = tw.compile(samples.softmax(4, 4, 'float32').program, target='cuda')\n"
        "assert '__global__' in kernel.get_kernel_source('cuda')\n"
        "kernel.prepare()"
    )
    (tmp_path / "script.py").write_text(script)
    result = python(tmp_path / "script.py", status=1, TILEWRIGHT_CUDA_DRIVER=str(tmp_path / "none"))
    assert "CompileError: the CUDA driver was not found" in result.stderr
