"""Five kernels written as a user would write them. The demo and the benchmarks run these."""

# mypy: disable-error-code="valid-type"

from typing import Any

import tilewright.language as T
from tilewright.jit import jit


@jit(out_idx=-1)
def swiglu(M: int, N: int, dtype: str, block_M: int = 64, block_N: int = 256) -> Any:
    """Y = silu(Gate) * Up: a chain of copies and elementwise operations."""

    @T.prim_func
    def main(
        Gate: T.Tensor((M, N), dtype), Up: T.Tensor((M, N), dtype), Y: T.Tensor((M, N), dtype)
    ) -> None:
        with T.Kernel(T.ceildiv(N, block_N), T.ceildiv(M, block_M), is_npu=True) as (bx, by, _):
            gate = T.alloc_shared((block_M, block_N), "float32")
            up = T.alloc_shared((block_M, block_N), "float32")
            y = T.alloc_shared((block_M, block_N), "float32")
            T.copy(Gate[by * block_M, bx * block_N], gate)
            T.copy(Up[by * block_M, bx * block_N], up)
            T.vsigmoid(gate, y)
            T.vmul(y, gate, y)
            T.vmul(y, up, y)
            T.copy(y, Y[by * block_M, bx * block_N])

    return main


@jit(out_idx=-1)
def softmax(M: int, N: int, dtype: str, block_M: int = 64) -> Any:
    """Softmax along rows, each of which fits in a tile."""

    @T.prim_func
    def main(X: T.Tensor((M, N), dtype), Y: T.Tensor((M, N), dtype)) -> None:
        with T.Kernel(T.ceildiv(M, block_M), is_npu=True) as (cid, _):
            x = T.alloc_shared((block_M, N), "float32")
            peak = T.alloc_shared((block_M, 1), "float32")
            total = T.alloc_shared((block_M, 1), "float32")
            T.copy(X[cid * block_M, 0], x)
            T.reduce_max(x, peak, dim=1)
            T.vsub(x, peak, x)
            T.vexp(x, x)
            T.reduce_sum(x, total, dim=1)
            T.vdiv(x, total, x)
            T.copy(x, Y[cid * block_M, 0])

    return main


@jit(out_idx=-1)
def rms_norm(
    M: int, N: int, dtype: str, eps: float = 1e-6, block_M: int = 64, block_N: int = 256
) -> Any:
    """Y = X / rms(X) * W, in two passes over the tiles of each row."""

    @T.prim_func
    def main(
        X: T.Tensor((M, N), dtype), W: T.Tensor((N,), dtype), Y: T.Tensor((M, N), dtype)
    ) -> None:
        with T.Kernel(T.ceildiv(M, block_M), is_npu=True) as (cid, _):
            x = T.alloc_shared((block_M, block_N), "float32")
            w = T.alloc_shared((1, block_N), "float32")
            scale = T.alloc_shared((block_M, 1), "float32")
            T.clear(scale)
            for k in T.Pipelined(T.ceildiv(N, block_N), num_stages=2):
                T.copy(X[cid * block_M, k * block_N], x)
                T.vmul(x, x, x)
                T.reduce_sum(x, scale, dim=1, clear=False)
            T.vdiv(scale, N, scale)
            T.vadd(scale, eps, scale)
            T.vrsqrt(scale, scale)
            for k in T.Pipelined(T.ceildiv(N, block_N), num_stages=2):
                T.copy(X[cid * block_M, k * block_N], x)
                T.copy(W[k * block_N], w)
                T.vmul(x, scale, x)
                T.vmul(x, w, x)
                T.copy(x, Y[cid * block_M, k * block_N])

    return main


@jit(out_idx=-1)
def matmul(
    M: int, N: int, K: int, dtype: str, block_M: int = 256, block_N: int = 256, block_K: int = 256
) -> Any:
    """C = A B. Floats are summed in float32; int8 is summed and returned in int32."""
    sums = "int32" if dtype == "int8" else "float32"
    result = "int32" if dtype == "int8" else dtype

    @T.prim_func
    def main(
        A: T.Tensor((M, K), dtype), B: T.Tensor((K, N), dtype), C: T.Tensor((M, N), result)
    ) -> None:
        with T.Kernel(T.ceildiv(N, block_N), T.ceildiv(M, block_M), is_npu=True) as (bx, by, _):
            a = T.alloc_shared((block_M, block_K), dtype)
            b = T.alloc_shared((block_K, block_N), dtype)
            c = T.alloc_fragment((block_M, block_N), sums)
            for k in T.Pipelined(T.ceildiv(K, block_K), num_stages=2):
                T.copy(A[by * block_M, k * block_K], a)
                T.copy(B[k * block_K, bx * block_N], b)
                T.gemm(a, b, c, initC=(k == 0))
            T.copy(c, C[by * block_M, bx * block_N])

    return main


@jit(out_idx=-1)
def attention(
    heads: int, length: int, dim: int, dtype: str, block_M: int = 256, block_N: int = 128
) -> Any:
    """Flash attention: O = softmax(Q K^T / sqrt(dim)) V for each head."""
    shape = (heads, length, dim)

    @T.prim_func
    def main(
        Q: T.Tensor(shape, dtype),
        K: T.Tensor(shape, dtype),
        V: T.Tensor(shape, dtype),
        Out: T.Tensor(shape, dtype),
    ) -> None:
        with T.Kernel(T.ceildiv(length, block_M), heads, is_npu=True) as (bx, head, _):
            q = T.alloc_shared((block_M, dim), dtype)
            k = T.alloc_shared((block_N, dim), dtype)
            v = T.alloc_shared((block_N, dim), dtype)
            weights = T.alloc_shared((block_M, block_N), dtype)
            scores = T.alloc_fragment((block_M, block_N), "float32")
            out = T.alloc_fragment((block_M, dim), "float32")
            peak = T.alloc_fragment((block_M, 1), "float32")
            decay = T.alloc_fragment((block_M, 1), "float32")
            total = T.alloc_fragment((block_M, 1), "float32")

            T.copy(Q[head, bx * block_M, 0], q)
            T.clear(out)
            T.clear(total)
            T.fill(peak, -T.infinity("float32"))
            for n in T.Pipelined(T.ceildiv(length, block_N), num_stages=2):
                T.copy(K[head, n * block_N, 0], k)
                T.gemm(q, k, scores, initC=True, b_transpose=True)
                for i, j in T.Parallel(block_M, block_N):
                    scores[i, j] = T.if_then_else(
                        n * block_N + j < length, scores[i, j] * dim**-0.5, -T.infinity("float32")
                    )
                T.copy(peak, decay)
                T.reduce_max(scores, peak, dim=1, clear=False)
                T.vsub(decay, peak, decay)
                T.vexp(decay, decay)
                T.vsub(scores, peak, scores)
                T.vexp(scores, scores)
                T.vmul(total, decay, total)
                T.reduce_sum(scores, total, dim=1, clear=False)
                T.vmul(out, decay, out)
                T.copy(scores, weights)
                T.copy(V[head, n * block_N, 0], v)
                T.gemm(weights, v, out)
            T.vdiv(out, total, out)
            T.copy(out, Out[head, bx * block_M, 0])

    return main
