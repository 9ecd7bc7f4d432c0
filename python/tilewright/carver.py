"""Recommends tile sizes that fit an architecture's buffers. See docs/autotuning.md."""

import abc
import dataclasses
import operator
from collections.abc import Sequence
from typing import Any, Self

from tilewright import _core
from tilewright.dtypes import dtype_name

__all__ = [
    "CPU",
    "CUDA",
    "AnnealTemplate",
    "Annealparam",
    "Architecture",
    "AscendArch",
    "ElementwiseTemplate",
    "GEMVTemplate",
    "GeneralReductionTemplate",
    "Hint",
    "MatmulTemplate",
]


class Architecture(_core.Architecture):
    """One of "910b", "a3", "950", "a100", "h100" and "cpu", or an Ascend device's name."""

    def __repr__(self) -> str:
        return f"Architecture({self.name!r})"


class AscendArch(Architecture):
    def __init__(self, chip_name: str = "910b") -> None:
        super().__init__(chip_name)

    # TileLang-Ascend's names.
    chip_name = property(operator.attrgetter("name"))
    aicube_core_num = compute_max_core = property(operator.attrgetter("matrix_cores"))
    aivector_core_num = property(operator.attrgetter("vector_cores"))
    ub_cap = property(operator.attrgetter("vector_buffer"))


class CUDA(Architecture):
    def __init__(self, name: str = "h100") -> None:
        super().__init__("h100" if name == "cuda" else name.rpartition("-")[2])


class CPU(Architecture):
    def __init__(self) -> None:
        super().__init__("cpu")


def _architecture(arch: Architecture | str | None) -> Architecture:
    if arch is None or isinstance(arch, str):
        return AscendArch() if arch is None else Architecture(arch)
    if not isinstance(arch, Architecture):
        raise TypeError(f"arch must be an Architecture or its name, not {type(arch).__name__}")
    return arch


class Hint(dict[str, Any]):
    """Every field is an attribute. Those that mean something on the architecture are keys too."""

    block: list[int]
    rstep: list[int]
    thread: list[int]
    reduce_thread: list[int]
    warp: list[int]
    use_tc: bool
    estimated_us: float
    buffer_bytes: int

    def __init__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields)
        for key in ("block", "thread", "warp", "rstep", "reduce_thread", "use_tc"):
            if fields[key] or key in ("block", "rstep"):
                self[key] = fields[key]

    def to_dict(self) -> dict[str, Any]:
        return dict(self)


def _sizes(sizes: Sequence[int]) -> list[int]:
    try:
        return list(map(operator.index, sizes))
    except TypeError:
        raise TypeError(f"the sizes must be a list of integers, not {sizes!r}") from None


@dataclasses.dataclass
class _Template(abc.ABC):
    _: dataclasses.KW_ONLY
    # How many times the memory of its input and output tiles the kernel needs.
    custom_mem_mul: float = 1
    arch: Architecture = dataclasses.field(default_factory=AscendArch)

    @abc.abstractmethod
    def _problem(self) -> _core.TilingProblem: ...

    def with_arch(self, arch: Architecture | str) -> Self:
        self.arch = _architecture(arch)
        return self

    def recommend_hints(self, topk: int = 10) -> list[Hint]:
        """Up to `topk` tilings that fit, the most promising first."""
        problem = self._problem()
        problem.memory_factor = self.custom_mem_mul
        return list(map(Hint, problem.recommend(_architecture(self.arch), topk)))


@dataclasses.dataclass
class ElementwiseTemplate(_Template):
    shape: Sequence[int]
    dtype: Any = "float16"

    def _problem(self) -> _core.TilingProblem:
        shape = _sizes(self.shape)
        return _core.TilingProblem.reduction("S" * len(shape), shape, dtype_name(self.dtype))


@dataclasses.dataclass
class GeneralReductionTemplate(_Template):
    """`structure` has an S for each axis that is kept and an R for each that is reduced."""

    structure: Sequence[str]
    shape: Sequence[int]
    dtype: Any = "float16"

    def _problem(self) -> _core.TilingProblem:
        structure = "".join(self.structure)
        return _core.TilingProblem.reduction(structure, _sizes(self.shape), dtype_name(self.dtype))


@dataclasses.dataclass(kw_only=True)
class _ProductTemplate(_Template):
    trans_B: bool = True
    in_dtype: Any = "float16"
    out_dtype: Any = "float16"
    accum_dtype: Any = "float16"
    # A row of bias is too small to change a hint.
    with_bias: bool = False

    def _product(self, kind: str, sizes: list[int], trans_a: bool) -> _core.TilingProblem:
        dtypes = list(map(dtype_name, (self.in_dtype, self.accum_dtype, self.out_dtype)))
        return _core.TilingProblem.product(kind, _sizes(sizes), dtypes, trans_a, self.trans_B)


@dataclasses.dataclass
class MatmulTemplate(_ProductTemplate):
    M: int
    N: int
    K: int
    trans_A: bool = False

    def _problem(self) -> _core.TilingProblem:
        return self._product("matmul", [self.M, self.N, self.K], self.trans_A)


@dataclasses.dataclass
class GEMVTemplate(_ProductTemplate):
    """A hint's block is [1, n]."""

    N: int
    K: int

    def _problem(self) -> _core.TilingProblem:
        return self._product("gemv", [1, self.N, self.K], False)


class Annealparam:
    """Only `topk` matters: every tile is ranked, so there is no annealing to steer."""

    def __init__(self, *, topk: int = 10, **steering: float) -> None:
        self.topk = topk


@dataclasses.dataclass
class AnnealConfig:
    # The tile's size along each axis, and its estimated time in microseconds.
    kwargs: list[int]
    value: float


@dataclasses.dataclass
class AnnealTemplate:
    """Tiles from `init_low_tile` to `init_tile`, which divide the axes set in `only_factor`."""

    shape: Sequence[int]
    init_low_tile: Sequence[int] | None = None
    init_tile: Sequence[int] | None = None
    only_factor: Sequence[bool] | None = None
    annealparam: Annealparam | None = None
    use_template: str = "Elementwise"
    dtype: Any = "float16"
    accum_dtype: Any = "float32"
    arch: Architecture | str | None = None

    def _problem(self, shape: list[int]) -> _core.TilingProblem:
        if self.use_template == "Elementwise":
            return ElementwiseTemplate(shape, self.dtype)._problem()
        kind = {"Matmul": "matmul", "FlashAttention": "attention"}.get(self.use_template)
        if kind is None:
            names = "Elementwise, Matmul or FlashAttention"
            raise ValueError(f"use_template must be {names}, not {self.use_template!r}")
        if len(shape) != 3:
            raise ValueError(f"the shape of {self.use_template} must be [M, N, K], not {shape}")
        dtypes = list(map(dtype_name, (self.dtype, self.accum_dtype, self.dtype)))
        return _core.TilingProblem.product(kind, shape, dtypes, False, True)

    def get_configs(self) -> list[AnnealConfig]:
        shape = _sizes(self.shape)
        problem = self._problem(shape)
        limits = (
            _sizes(self.init_low_tile or [1] * len(shape)),
            _sizes(self.init_tile or shape),
            self.only_factor or [True] * len(shape),
        )
        if any(len(limit) != len(shape) for limit in limits):
            raise ValueError("init_low_tile, init_tile and only_factor need an entry for each axis")
        for axis, (least, most, divides) in enumerate(zip(*limits, strict=True)):
            problem.limit(axis, least, most, bool(divides))
        count = (self.annealparam or Annealparam()).topk
        hints = map(Hint, problem.recommend(_architecture(self.arch), count))
        return [AnnealConfig(hint.block + hint.rstep, hint.estimated_us) for hint in hints]
