"""Y = relu(X W + Bias) as a mixed kernel, in the style of an Ascend chip.

In each block the Cube instance multiplies, while two Vector instances finish half of the rows
each. Products travel through two slots of a workspace. One signal says that a slot is full, and
another that it may be filled again.
"""

import numpy as np

import tilewright as tw
import tilewright.language as T

M, N, K = 200, 333, 96
ROWS, COLUMNS = 64, 64
HALF = ROWS // 2
BLOCKS, STEPS = tw.cdiv(M, ROWS), tw.cdiv(N, COLUMNS)
SLOTS = 2
FULL, FREE = 0, 1


@T.prim_func
def linear_relu(
    X: T.Tensor((M, K), "float16"),
    W: T.Tensor((K, N), "float16"),
    Bias: T.Tensor(N, "float32"),
    Workspace: T.Tensor((BLOCKS, SLOTS, ROWS, COLUMNS), "float32"),
    Y: T.Tensor((M, N), "float32"),
) -> None:
    with T.Kernel(BLOCKS, is_npu=True) as (cid, vid):
        with T.Scope("Cube"):
            x = T.alloc_L1((ROWS, K), "float16")
            w = T.alloc_L1((K, COLUMNS), "float16")
            product = T.alloc_L0C((ROWS, COLUMNS), "float32")
            T.copy(X[cid * ROWS, 0], x)
            for step in T.serial(STEPS):
                T.copy(W[0, step * COLUMNS], w)
                T.gemm(x, w, product, initC=True)
                with T.rs("PIPE_FIX"):
                    if step >= SLOTS:
                        T.sync_block_wait(FREE)  # from both Vector instances
                    T.copy(product, Workspace[cid, step % SLOTS, 0, 0])
                    T.sync_block_set(FULL)  # to both

        with T.Scope("Vector"):
            y = T.alloc_ub((HALF, COLUMNS), "float32")
            bias = T.alloc_ub((1, COLUMNS), "float32")
            for step in T.serial(STEPS):
                with T.rs("PIPE_MTE2"):
                    T.sync_block_wait(FULL)
                    T.copy(Workspace[cid, step % SLOTS, vid * HALF, 0], y)
                    if step + SLOTS < STEPS:
                        T.sync_block_set(FREE)
                T.copy(Bias[step * COLUMNS], bias)
                T.vadd(y, bias, y)
                T.vrelu(y, y)
                T.copy(y, Y[cid * ROWS + vid * HALF, step * COLUMNS])


random = np.random.default_rng(0)
inputs = random.standard_normal((M, K)).astype("float16")
weights = random.standard_normal((K, N)).astype("float16")
offsets = random.standard_normal(N, "float32")

_, result = tw.compile(linear_relu, out_idx=[-2, -1])(inputs, weights, offsets)

exact = np.maximum(inputs.astype("float64") @ weights.astype("float64") + offsets, 0)
np.testing.assert_allclose(result, exact, rtol=0, atol=1e-4)
print(f"largest error: {np.abs(result - exact).max():.1e}")
