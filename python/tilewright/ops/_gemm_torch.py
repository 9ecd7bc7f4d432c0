"""The matrix products as PyTorch operators: their shapes, and their gradients.

An operator takes its right operand as three arguments: a tensor, and the shape and layout that
make a Packed of it. An empty layout means that the tensor is the operand itself.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from tilewright import _core
from tilewright.dtypes import dtype_name, to_torch
from tilewright.ops._gemm import Packed
from tilewright.ops._torch import autocast, define

_B = "Tensor b, SymInt[] b_shape, str b_layout"


def _tensor(value: Any, name: str) -> Any:
    if isinstance(value, torch.Tensor):
        return value
    if isinstance(value, np.ndarray):
        return torch.from_numpy(value) if torch.compiler.is_compiling() else to_torch(value)
    if not hasattr(value, "__dlpack__"):
        raise TypeError(f"argument {name!r} must be a tensor, not {type(value).__name__}")
    return torch.from_dlpack(value)


def _left(a: Any) -> Any:
    return unpack(a) if isinstance(a, Packed) else _tensor(a, "a")


def _right(b: Any) -> tuple[Any, list[int], str]:
    if isinstance(b, Packed):
        return _tensor(b.data, "b"), list(b.shape), b.layout
    return _tensor(b, "b"), [], ""


def _factors(a: Any, b: Any) -> tuple[Any, Any, list[int], str]:
    """A packed weight's layout is for its own dtype, so under autocast `a` follows that."""
    a, (b, shape, layout) = _left(a), _right(b)
    if not layout:
        return autocast(a), autocast(b), shape, layout
    return autocast(a, b.dtype) if b.is_floating_point() else a, b, shape, layout


def _joined(b: Any, shape: Sequence[int], layout: str) -> Any:
    return Packed(b, tuple(shape), layout) if layout else b


def _strided(b: Any, shape: Sequence[int], layout: str) -> Any:
    return _unpack(b, shape, layout) if layout else b


def _laid_out(gradient: Any, layout: str) -> Any:
    return _pack(gradient, layout) if layout else gradient


def _result(a: Any, shape: Sequence[int], out_dtype: str | None = None) -> Any:
    default = a.dtype if a.is_floating_point() else torch.int32
    dtype = default if out_dtype is None else getattr(torch, out_dtype, None)
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"argument 'out_dtype' must be a dtype, not {out_dtype!r}")
    return a.new_empty(shape, dtype=dtype)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.is_tensor = [isinstance(value, torch.Tensor) for value in inputs]
    ctx.others = [value for value in inputs if not isinstance(value, torch.Tensor)]
    ctx.save_for_backward(*(value for value in inputs if isinstance(value, torch.Tensor)))


def _saved(ctx: Any) -> list[Any]:
    tensors, others = iter(ctx.saved_tensors), iter(ctx.others)
    return [next(tensors if is_tensor else others) for is_tensor in ctx.is_tensor]


# Layouts.


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _blocks(dtype: Any, layout: str) -> tuple[str, int, int]:
    return _core.describe_blocks(dtype_name(dtype), layout)


def _pack_fake(b: Any, layout: str) -> Any:
    _, height, width = _blocks(b.dtype, layout)
    *stack, rows, columns = b.shape
    blocks = (rows + height - 1) // height * ((columns + width - 1) // width)
    return b.new_empty(math.prod(stack) * blocks * height * width)


def _save_layout(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.shape, ctx.layout = list(inputs[0].shape), inputs[-1]


_pack = define(
    "pack(Tensor b, str layout) -> Tensor",
    lambda b, layout: _core.pack(b, layout).data,
    _pack_fake,
    save=_save_layout,
    backward=lambda ctx, grad: (_unpack(grad.contiguous(), ctx.shape, ctx.layout), None),
)
_unpack: Callable[..., Any] = define(
    f"unpack({_B}) -> Tensor",
    lambda *b: _core.unpack(_joined(*b)),
    lambda b, shape, layout: b.new_empty(shape),
    save=_save_layout,
    backward=lambda ctx, grad: (_pack(grad, ctx.layout), None, None),
)


def pack(b: Any, layout: str) -> Packed:
    b = _tensor(b, "b")
    layout = _blocks(b.dtype, layout)[0]
    return Packed(_pack(b, layout), tuple(b.shape), layout)


def unpack(packed: Packed) -> Any:
    if not isinstance(packed, Packed):
        raise TypeError("unpack: argument 'packed' must be a result of pack")
    return _unpack(*_right(packed))


# matmul


def _matmul_fake(
    a: Any, b: Any, shape: list[int], layout: str, bias: Any, activation: Any, out_dtype: Any
) -> Any:
    shape = shape if layout else b.shape
    stack = torch.broadcast_shapes(a.shape[:-2], shape[:-2])
    columns = shape[-1:] if len(shape) > 1 else ()
    return _result(a, (*stack, *a.shape[-2:-1], *columns), out_dtype)


def _product(a: Any, b: Any) -> Any:
    dtype = torch.promote_types(a.dtype, b.dtype)
    return _matmul(a.to(dtype), b.to(dtype), [], "", None, None, None)


def _through_activation(grad: Any, x: Any, activation: str) -> Any:
    if activation == "relu":
        return torch.ops.aten.threshold_backward(grad, x, 0)
    if activation == "silu":
        sigmoid = x.sigmoid()
        return grad * sigmoid * (1 + x * (1 - sigmoid))
    approximate = "tanh" if activation == "gelu_tanh" else "none"
    return torch.ops.aten.gelu_backward(grad, x, approximate=approximate)


def _factor_gradients(ctx: Any, grad: Any, a: Any, b: Any, shape: list[int], layout: str) -> Any:
    a_shape, b_shape = a.shape, shape if layout else b.shape
    row, column = len(a_shape) == 1, len(b_shape) == 1
    grad = grad.unsqueeze(-1) if column else grad
    a, grad = (a.unsqueeze(0), grad.unsqueeze(-2)) if row else (a, grad)
    grad_a = grad_b = None
    if ctx.needs_input_grad[0]:
        transpose = b.unsqueeze(0) if column else _strided(b, shape, layout).mT
        grad_a = _product(grad, transpose).sum_to_size(a.shape).reshape(a_shape).to(a.dtype)
    if ctx.needs_input_grad[1]:
        if len(b_shape) <= 2:
            grad_b = _product(a.flatten(0, -2).mT, grad.flatten(0, -2)).reshape(b_shape)
        else:
            grad_b = _product(a.mT, grad).sum_to_size(b_shape)
        grad_b = _laid_out(grad_b.to(b.dtype), layout)
    return grad_a, grad_b


def _matmul_backward(ctx: Any, grad: Any) -> tuple[Any, ...]:
    a, b, shape, layout, bias, activation, _ = _saved(ctx)
    precise = grad
    if activation is not None:
        # The forward pass kept nothing, so the activation's input is computed again.
        before = _matmul(a, b, shape, layout, bias, None, "float32")
        precise = _through_activation(grad.float(), before, activation)
    grad_bias = None
    if ctx.needs_input_grad[4]:
        by_column = precise.unsqueeze(-1) if not layout and b.dim() == 1 else precise
        grad_bias = by_column.float().sum_to_size(bias.shape).to(bias.dtype)
    grad = precise.to(grad.dtype).contiguous()
    return *_factor_gradients(ctx, grad, a, b, shape, layout), None, None, grad_bias, None, None


_matmul = define(
    f"matmul(Tensor a, {_B}, Tensor? bias, str? activation, str? out_dtype) -> Tensor",
    lambda a, b, shape, layout, bias, activation, out_dtype: _core.matmul(
        a, _joined(b, shape, layout), bias, activation, out_dtype, None
    ),
    _matmul_fake,
    save=_save,
    backward=_matmul_backward,
)


def matmul(a: Any, b: Any, bias: Any, activation: Any, out_dtype: str | None, out: Any) -> Any:
    if not (activation is None or isinstance(activation, str)):
        raise TypeError(f"argument 'activation' must be a string, not {type(activation).__name__}")
    bias = None if bias is None else _tensor(bias, "bias")
    if out is None:
        return _matmul(*_factors(a, b), bias, activation, out_dtype)
    if not torch.compiler.is_compiling() and isinstance(out, np.ndarray) and not out.flags["W"]:
        raise ValueError("matmul: argument 'out' is read-only")
    # As in PyTorch, autocast leaves a call with `out` alone.
    result = _matmul(_left(a), *_right(b), bias, activation, out_dtype)
    target = _tensor(out, "out")
    if target.dtype != result.dtype:
        raise TypeError(f"matmul: argument 'out' must have dtype {dtype_name(result.dtype)}")
    if target.shape != result.shape:
        raise ValueError(f"matmul: argument 'out' must have shape {tuple(result.shape)}")
    target.copy_(result)
    return out


# Groups.


def _grouped_backward(ctx: Any, grad: Any) -> tuple[Any, ...]:
    a, b, shape, layout, offsets = _saved(ctx)
    grad, grad_a, grad_b = grad.contiguous(), None, None
    if ctx.needs_input_grad[0]:
        grad_a = _grouped(grad, _strided(b, shape, layout).mT, [], "", offsets)
    if ctx.needs_input_grad[1]:
        grad_b = _laid_out(_grouped_outer(a, grad, offsets), layout)
    return grad_a, grad_b, None, None, None


def _grouped_outer_backward(ctx: Any, grad: Any) -> tuple[Any, ...]:
    a, c, offsets = _saved(ctx)
    return _grouped(c, grad.mT, [], "", offsets), _grouped(a, grad, [], "", offsets), None


_grouped = define(
    f"grouped_matmul(Tensor a, {_B}, Tensor offsets) -> Tensor",
    lambda a, b, shape, layout, ends: _core.grouped_matmul(a, _joined(b, shape, layout), ends),
    lambda a, b, shape, layout, ends: _result(a, (a.shape[0], (shape or b.shape)[-1])),
    save=_save,
    backward=_grouped_backward,
)
_grouped_outer = define(
    "grouped_outer(Tensor a, Tensor c, Tensor offsets) -> Tensor",
    _core.grouped_outer,
    lambda a, c, offsets: _result(a, (offsets.shape[0], a.shape[1], c.shape[1])),
    save=_save,
    backward=_grouped_outer_backward,
)


def grouped_matmul(a: Any, b: Any, offsets: Any) -> Any:
    return _grouped(*_factors(a, b), _tensor(offsets, "offsets"))


def grouped_matmul_list(a: Sequence[Any], b: Sequence[Any]) -> list[Any]:
    if len(a) != len(b) or any(len(getattr(matrix, "shape", ())) != 2 for matrix in (*a, *b)):
        raise ValueError("grouped_matmul: 'a' and 'b' must be lists of as many matrices")
    return [_matmul(*_factors(*pair), None, None, None) for pair in zip(a, b, strict=True)]


# Scaled integers.


def _quant_backward(ctx: Any, grad: Any) -> tuple[Any, ...]:
    *factors, scale, token_scale, _ = _saved(ctx)
    terms = grad.float() * _matmul(*factors, None, None, "float32")
    grad_scale = (terms * token_scale[:, None]).sum(0).to(scale.dtype)
    return None, None, None, None, grad_scale, (terms * scale).sum(1).to(token_scale.dtype), None


_quant = define(
    f"quant_matmul(Tensor a, {_B}, Tensor scale, Tensor per_token_scale, str out_dtype) -> Tensor",
    lambda a, b, shape, layout, *rest: _core.quant_matmul(a, _joined(b, shape, layout), *rest),
    lambda a, b, shape, layout, *rest: _result(a, (a.shape[0], (shape or b.shape)[-1]), rest[-1]),
    save=_save,
    backward=_quant_backward,
)


def quant_matmul(a: Any, b: Any, scale: Any, per_token_scale: Any, out_dtype: str) -> Any:
    scales = _tensor(scale, "scale"), _tensor(per_token_scale, "per_token_scale")
    return _quant(_left(a), *_right(b), *scales, out_dtype)
