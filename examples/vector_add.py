"""The smallest complete program: one kernel that adds vectors of any length."""

import numpy as np

import tilewright as tw
import tilewright.language as T

N = T.symbolic("N")
BLOCK = 1024


@T.prim_func
def add(A: T.Tensor(N, "float32"), B: T.Tensor(N, "float32"), C: T.Tensor(N, "float32")) -> None:
    with T.Kernel(T.ceildiv(N, BLOCK), is_npu=True) as (cid, _):
        a = T.alloc_shared(BLOCK, "float32")
        b = T.alloc_shared(BLOCK, "float32")
        # Copies are clipped to their tensors, so the last block needs no special case.
        T.copy(A[cid * BLOCK], a)
        T.copy(B[cid * BLOCK], b)
        T.vadd(a, b, a)
        T.copy(a, C[cid * BLOCK])


kernel = tw.compile(add, out_idx=-1)

for length in [1, 1000, 100_003]:
    x, y = np.random.default_rng(length).standard_normal((2, length), "float32")
    np.testing.assert_array_equal(kernel(x, y), x + y)
    print(f"length {length}: correct")
