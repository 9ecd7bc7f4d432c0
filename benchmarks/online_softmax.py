"""Softmax for rows of any length, on small tiles: a running maximum and sum, then a second pass."""

from typing import Any

import tilewright as tw
import tilewright.language as T


@tw.jit(out_idx=-1)
def online_softmax(M: int, N: int, dtype: str, block_M: int = 64, block_N: int = 256) -> Any:
    @T.prim_func
    def main(X: T.Tensor((M, N), dtype), Y: T.Tensor((M, N), dtype)) -> None:
        with T.Kernel(T.ceildiv(M, block_M), is_npu=True) as (cid, _):
            x = T.alloc_shared((block_M, block_N), "float32")
            peak = T.alloc_shared((block_M, 1), "float32")
            decay = T.alloc_shared((block_M, 1), "float32")
            total = T.alloc_shared((block_M, 1), "float32")
            T.fill(peak, -T.infinity("float32"))
            T.clear(total)
            for k in T.Pipelined(T.ceildiv(N, block_N), num_stages=2):
                T.copy(X[cid * block_M, k * block_N], x)
                for i, j in T.Parallel(block_M, block_N):
                    x[i, j] = T.if_then_else(k * block_N + j < N, x[i, j], -T.infinity("float32"))
                T.copy(peak, decay)
                T.reduce_max(x, peak, dim=1, clear=False)
                T.vsub(decay, peak, decay)
                T.vexp(decay, decay)
                T.vmul(total, decay, total)
                T.vsub(x, peak, x)
                T.vexp(x, x)
                T.reduce_sum(x, total, dim=1, clear=False)
            for k in T.Pipelined(T.ceildiv(N, block_N), num_stages=2):
                T.copy(X[cid * block_M, k * block_N], x)
                T.vsub(x, peak, x)
                T.vexp(x, x)
                T.vdiv(x, total, x)
                T.copy(x, Y[cid * block_M, k * block_N])

    return main
