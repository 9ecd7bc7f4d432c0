"""Matrix products."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, overload

from tilewright import _core
from tilewright.dtypes import dtype_name
from tilewright.ops._route import needs_torch


@dataclass(frozen=True, eq=False, repr=False)
class Packed:
    """A matrix, or a stack of them, in a blocked layout. `pack` makes one.

    `data` is a tensor of one dimension, and `shape` is that of the original. `layout` is "zN",
    "nZ", or such as "packed 2x64", which only CPUs with a like instruction set accept.
    """

    data: Any
    shape: tuple[int, ...]
    layout: str

    @property
    def dtype(self) -> Any:
        return self.data.dtype

    def __repr__(self) -> str:
        return f"Packed(shape={self.shape}, dtype={self.dtype}, layout={self.layout!r})"


_core.set_packed_class(Packed)


def matmul(
    a: Any,
    b: Any,
    *,
    bias: Any = None,
    activation: Literal["relu", "silu", "gelu", "gelu_tanh"] | None = None,
    out_dtype: Any = None,
    out: Any = None,
) -> Any:
    """activation(a @ b + bias), summed in float32 and rounded once. int8 gives exact int32.

    `a` is [..., M, K] and `b` is [..., K, N], with any strides, or packed; vectors and stacks
    follow torch.matmul. `bias` is [N]. The result is a torch tensor if an argument is one, and
    otherwise a NumPy array; or it is `out`, which must have its shape and dtype.
    """
    if out_dtype is not None:
        out_dtype = dtype_name(out_dtype)
    if needs_torch(a, b, bias, out):
        from tilewright.ops import _gemm_torch

        return _gemm_torch.matmul(a, b, bias, activation, out_dtype, out)
    return _core.matmul(a, b, bias, activation, out_dtype, out)


@overload
def grouped_matmul(a: Any, b: Any, offsets: Any) -> Any: ...
@overload
def grouped_matmul(a: Sequence[Any], b: Sequence[Any]) -> list[Any]: ...
def grouped_matmul(a: Any, b: Any, offsets: Any = None) -> Any:
    """Each group of rows times a matrix of its own.

    With `offsets`, `a` is [M, K] and `b` is [G, K, N], or packed. `offsets` holds the G cumulative
    row ends, with no leading zero. Rows of the [M, N] result past the last offset are zero.
    Without, `a` and `b` are lists of matrices of any sizes, and the result lists their products.
    """
    if offsets is None:
        if not (isinstance(a, list | tuple) and isinstance(b, list | tuple)):
            raise TypeError("grouped_matmul needs 'offsets', unless 'a' and 'b' are both lists")
        if needs_torch(*a, *b):
            from tilewright.ops import _gemm_torch

            return _gemm_torch.grouped_matmul_list(a, b)
        return _core.grouped_matmul_list(tuple(a), tuple(b))
    if needs_torch(a, b, offsets):
        from tilewright.ops import _gemm_torch

        return _gemm_torch.grouped_matmul(a, b, offsets)
    return _core.grouped_matmul(a, b, offsets)


def quant_matmul(a: Any, b: Any, scale: Any, per_token_scale: Any, *, out_dtype: Any = None) -> Any:
    """(a @ b) * scale[None, :] * per_token_scale[:, None], in float16 unless `out_dtype` is given.

    `a` is [M, K] and `b` is [K, N], or packed; both are int8, and their sums are exact.
    """
    out_dtype = "float16" if out_dtype is None else dtype_name(out_dtype)
    if needs_torch(a, b, scale, per_token_scale):
        from tilewright.ops import _gemm_torch

        return _gemm_torch.quant_matmul(a, b, scale, per_token_scale, out_dtype)
    return _core.quant_matmul(a, b, scale, per_token_scale, out_dtype)


def pack(b: Any, layout: Literal["packed", "zN", "nZ"] = "packed") -> Packed:
    """A copy of a [K, N] or [G, K, N] weight, laid out as this CPU multiplies by it fastest.

    Pass `weight.T` for a torch.nn.Linear. "zN" and "nZ" are the layouts of Ascend chips, and
    serve for either operand. Gradients flow back to `b`; detach it if they need not.
    """
    if needs_torch(b):
        from tilewright.ops import _gemm_torch

        return _gemm_torch.pack(b, layout)
    return _core.pack(b, layout)


def unpack(packed: Packed) -> Any:
    """The row-major tensor that was packed."""
    if needs_torch(packed):
        from tilewright.ops import _gemm_torch

        return _gemm_torch.unpack(packed)
    return _core.unpack(packed)
