import numpy as np
import pytest

import tilewright as tw
import tilewright.language as T
from support import NUMPY, apply_each, assert_equal, assert_ulps, sample, wide


def matmul(dtype, accumulator, tile=(32, 48, 64)):
    M, N, K = T.dynamic("M N K")
    m, n, k = tile

    @T.prim_func
    def main(
        A: T.Tensor((M, K), dtype), B: T.Tensor((K, N), dtype), C: T.Tensor((M, N), accumulator)
    ):
        with T.Kernel(T.ceildiv(N, n), T.ceildiv(M, m), is_npu=True) as (bx, by, _):
            left = T.alloc_shared((m, k), dtype)
            right = T.alloc_shared((k, n), dtype)
            total = T.alloc_fragment((m, n), accumulator)
            T.clear(total)
            for step in T.Pipelined(T.ceildiv(K, k), num_stages=2):
                T.copy(A[by * m, step * k], left)
                T.copy(B[step * k, bx * n], right)
                T.gemm(left, right, total)
            T.copy(total, C[by * m, bx * n])

    return main


def assert_product(actual, a, b, label="", plus=0):
    """Rounding errors add up as a random walk, on the scale of the sum of magnitudes."""
    scale = np.abs(wide(a)) @ np.abs(wide(b)) + np.abs(plus)
    assert_ulps(actual, wide(a) @ wide(b) + plus, 2 + a.shape[1] ** 0.5 / 2, label, scale)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float8_e4m3", "float64"])
def test_a_tiled_product_is_right_for_any_size(target, rng, dtype):
    accumulator = "float64" if dtype == "float64" else "float32"
    kernel = tw.compile(matmul(dtype, accumulator), out_idx=2, target=target)
    for m, n, k in [(1, 1, 1), (64, 128, 200), (33, 49, 65), (7, 95, 3), (5, 6, 0)]:
        a, b = sample(rng, (m, k), dtype), sample(rng, (k, n), dtype)
        assert_product(kernel(a, b), a, b, str((m, n, k)))


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_an_integer_product_is_exact_over_the_whole_range(target, rng, dtype):
    kernel = tw.compile(matmul(dtype, "int32", (16, 32, 256)), out_idx=2, target=target)
    a, b = sample(rng, (19, 301), dtype), sample(rng, (301, 35), dtype)
    a[0], b[:, 0] = np.iinfo(dtype).min, np.iinfo(dtype).min
    a[1], b[:, 1] = np.iinfo(dtype).max, np.iinfo(dtype).max
    assert_equal(kernel(a, b), a.astype("int64") @ b.astype("int64"))


@pytest.mark.parametrize(
    ("dtype", "m", "flipped", "function"),
    [
        ("uint8", 2, "", "gemm_few_rows"),
        ("bfloat16", 7, "a", "pack_transposed"),
        ("float8_e4m3", 7, "b", "gemm_dots"),
        ("int16", 3, "b", "gemm_dots"),
        ("float64", 7, "b", "pack<"),
    ],
)
def test_few_rows_multiply_a_tensor_where_it_lies(rng, dtype, m, flipped, function):
    n, k, columns = 224, 2051, 112
    accumulator = "int32" if "int" in dtype else "float32"
    a_shape, b_shape = (k, m) if flipped == "a" else (m, k), (n, k) if flipped == "b" else (k, n)

    @T.prim_func
    def main(
        A: T.Tensor(a_shape, dtype), B: T.Tensor(b_shape, dtype), C: T.Tensor((m, n), accumulator)
    ):
        with T.Kernel(n // columns, is_npu=True) as (bx, _):
            left = T.alloc_shared(a_shape, dtype)
            right = T.alloc_shared((columns, k) if flipped == "b" else (k, columns), dtype)
            total = T.alloc_fragment((m, columns), accumulator)
            T.copy(A, left)
            T.copy(B[bx * columns, 0] if flipped == "b" else B[0, bx * columns], right)
            T.gemm(
                left,
                right,
                total,
                initC=True,
                a_transpose=flipped == "a",
                b_transpose=flipped == "b",
            )
            T.copy(total, C[0, bx * columns])

    kernel = tw.compile(main, out_idx=2)
    assert function in kernel.get_kernel_source()
    a, b = (rng.integers(0, 9, shape).astype(NUMPY[dtype]) for shape in (a_shape, b_shape))
    expected = wide(a.T if flipped == "a" else a) @ wide(b.T if flipped == "b" else b)
    assert_equal(kernel(a, b), expected.astype(accumulator))


def test_half_inputs_are_widened_before_they_are_multiplied(target):
    a = np.full((3, 4), 60000, "float16")
    product = tw.compile(matmul("float16", "float32"), out_idx=2, target=target)(a, a.T.copy())
    assert_equal(product, np.full((3, 3), 4 * 60000.0**2))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_gemm_takes_transposes_sizes_slices_and_points(target, rng, dtype):
    a, b, deep = (sample(rng, shape, dtype) for shape in [(21, 21), (21, 21), (3, 21, 21)])
    cases = {
        "a_transpose": (lambda a, b, d, c: T.gemm(a, b, c, a_transpose=True), a.T, b),
        "b_transpose": (lambda a, b, d, c: T.gemm(a, b, c, b_transpose=True), a, b.T),
        "initC": (lambda a, b, d, c: (T.fill(c, np.nan), T.gemm(a, b, c, initC=True)), a, b),
        "size": (lambda a, b, d, c: T.gemm(a, b, c, [21, 5, 21]), a[:, :5], b[:5]),
        "slices": (lambda a, b, d, c: T.gemm(a[:, 2:9], b[4:11, :], c), a[:, 2:9], b[4:11]),
        "unit axis": (lambda a, b, d, c: T.gemm(d[1, :, :], b, c), deep[1], b),
        "points": (
            lambda a, b, d, c: T.gemm(d[2, 0, 3], b[0, 1], c, [21, 9, 21], b_transpose=True),
            deep[2, :, 3:12],
            b[:, 1:10].T,
        ),
    }
    operations = {name: case[0] for name, case in cases.items()}
    operations["adds"] = lambda a, b, d, c: (T.fill(c, 3), T.gemm(a, b, c))
    results = apply_each(target, operations, [a, b, deep], "float32")
    for name, (_, left, right) in cases.items():
        assert_product(results[name], left, right, name)
    assert_product(results["adds"], a, b, plus=3)


def test_an_expert_product_may_store_inside_its_loop(target, rng):
    @T.prim_func
    def expert(
        A: T.Tensor((32, 70), "float16"),
        B: T.Tensor((24, 70), "float16"),
        C: T.Tensor((32, 24), "float16"),
    ):
        with T.Kernel(2, is_npu=True) as (cid, _), T.Scope("Cube"):
            left, right = T.alloc_L1([16, 32], "float16"), T.alloc_L1([24, 32], "float16")
            total = T.alloc_L0C([16, 24], "float32")
            for step in T.serial(3):
                depth = T.min(70 - step * 32, 32)
                T.npuir_load_nd2nz(A[cid * 16, step * 32], left, [16, depth])
                T.npuir_load_nd2nz(B[0, step * 32], right, [24, depth])
                T.npuir_dot(left, right, total, [16, depth, 24], step == 0, b_transpose=True)
                T.npuir_store_fixpipe(total, C[cid * 16, 0], size=[16, 24], enable_nz2nd=True)

    a, b = (rng.integers(-9, 9, shape).astype("float16") for shape in [(32, 70), (24, 70)])
    expected = (wide(a) @ wide(b).T).astype("float16")
    assert_equal(tw.compile(expert, out_idx=2, target=target)(a, b), expected)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 2**-7)])
def test_causal_attention_with_a_running_softmax(target, rng, dtype, tolerance):
    length, depth, block = 75, 40, 32
    Heads = T.Tensor((2, length, depth), dtype)

    @T.prim_func
    def attention(Q: Heads, K: Heads, V: Heads, Out: Heads):
        with T.Kernel(T.ceildiv(length, block), 2, is_npu=True) as (bx, head, _):
            q, k, v = [T.alloc_shared((block, depth), dtype) for _ in range(3)]
            peak, old, total, part = [T.alloc_fragment((block, 1), "float32") for _ in range(4)]
            scores = T.alloc_fragment((block, block), "float32")
            weights = T.alloc_fragment((block, block), dtype)
            out = T.alloc_fragment((block, depth), "float32")
            T.copy(Q[head, bx * block, 0], q)
            T.fill(peak, -T.infinity("float32"))
            for step in T.Pipelined(bx + 1, num_stages=2):
                T.copy(K[head, step * block, 0], k)
                T.gemm(q, k, scores, initC=True, b_transpose=True)
                for i, j in T.Parallel(block, block):
                    visible = step * block + j <= bx * block + i
                    scores[i, j] = scores[i, j] * depth**-0.5 if visible else -T.infinity("float32")
                T.copy(peak, old)
                T.reduce_max(scores, peak, clear=False)
                for tile in [old, scores]:
                    T.vsub(tile, peak, tile)
                    T.vexp(tile, tile)
                T.reduce_sum(scores, part)
                T.vmul(total, old, total)
                T.vadd(total, part, total)
                T.vmul(out, old, out)
                T.copy(scores, weights)
                T.copy(V[head, step * block, 0], v)
                T.gemm(weights, v, out)
            T.vdiv(out, total, out)
            T.copy(out, Out[head, bx * block, 0])

    q, k, v = (sample(rng, (2, length, depth), dtype) for _ in range(3))
    weights = np.tril(np.exp(wide(q) @ wide(k).swapaxes(1, 2) * depth**-0.5))
    weights /= weights.sum(2, keepdims=True)
    result = tw.compile(attention, out_idx=3, target=target)(q, k, v)
    assert result.dtype == NUMPY[dtype]
    assert np.all(np.abs(wide(result) - weights @ wide(v)) <= tolerance * (weights @ abs(wide(v))))
