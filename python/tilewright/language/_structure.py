"""Launches, loops, scopes and signals."""

import contextlib
from collections.abc import Iterator
from typing import Any

from tilewright._core import LoopKind, ScopeKind, SignalKind
from tilewright.frontend import Loop, Range, builder
from tilewright.language._arguments import Value, choose


@contextlib.contextmanager
def Kernel(
    *blocks: Value,
    threads: object = None,
    is_cpu: bool = False,
    prelude: str | None = None,
    is_npu: bool = False,
    pipeline: bool = False,
) -> Iterator[Any]:
    """Runs the body for each block of a grid. Yields its index and, if `is_npu`, the sub-block."""
    indices = builder().begin_launch(blocks or 1)
    if is_npu:
        indices = (*indices, builder().sub_block())
    yield indices[0] if len(indices) == 1 else indices
    builder().end()


def serial(start: Value, stop: Value | None = None, step: Value | None = None) -> Loop:
    """A loop whose iterations run in order, with the bounds of `range`."""
    return Loop([Range.of(start, stop, step)])


def unroll(start: Value, stop: Value | None = None, step: Value | None = None) -> Loop:
    """As `serial`; the compiler decides what to unroll."""
    return serial(start, stop, step)


def vectorized(start: Value, stop: Value | None = None) -> Loop:
    """As `Parallel`, with the bounds of `range`."""
    return Loop([Range.of(start, stop)], LoopKind.parallel)


def grid(*extents: Value) -> Loop:
    """A nest of serial loops, the first outermost."""
    return Loop([Range(0, extent) for extent in extents])


def Parallel(*extents: Value, coalesced_width: int | None = None) -> Loop:
    """A row-major nest of loops, vectorised wherever that gives the same result."""
    return Loop([Range(0, extent) for extent in extents], LoopKind.parallel)


def Pipelined(
    start: Value,
    stop: Value | None = None,
    num_stages: int = 0,
    order: object = None,
    stage: object = None,
    sync: object = None,
    group: object = None,
) -> Loop:
    """A serial loop whose copies may be fetched ahead of the iteration that needs them."""
    return Loop([Range.of(start, stop)], LoopKind.pipelined, num_stages)


@contextlib.contextmanager
def Scope(name: str) -> Iterator[None]:
    """Code of the block's "Cube" instance alone, or of its two "Vector" instances alone."""
    kinds = {"Cube": ScopeKind.cube, "Vector": ScopeKind.vector}
    builder().begin_scope(choose("the scope", name, kinds), "")
    yield
    builder().end()


@contextlib.contextmanager
def rs(resource: str) -> Iterator[None]:
    """Names the hardware queue, such as "PIPE_MTE2", that the body is issued on."""
    builder().begin_scope(ScopeKind.pipe, resource)
    yield
    builder().end()


def set_flag(other: str, event_id: Value = 0) -> None:
    """Signals the queue `other` of the same core."""
    builder().signal(SignalKind.set_flag, event_id, other)


def wait_flag(other: str, event_id: Value = 0) -> None:
    """Waits for a `set_flag` from the queue `other` of the same core."""
    builder().signal(SignalKind.wait_flag, event_id, other)


def pipe_barrier(pipe: str) -> None:
    """Waits until a queue of this core is idle."""
    builder().signal(SignalKind.pipe_barrier, 0, pipe)


def sync_block_set(id: Value) -> None:
    """Counts one signal, from Cube to both Vector instances or from a Vector instance to Cube."""
    builder().signal(SignalKind.block_set, id, "")


def sync_block_wait(id: Value) -> None:
    """Waits for a signal and takes it; Cube takes one from each Vector instance."""
    builder().signal(SignalKind.block_wait, id, "")


def block_barrier(id: Value) -> None:
    """Waits until every block has come here."""
    builder().signal(SignalKind.block_barrier, id, "")


def subblock_barrier(id: Value) -> None:
    """Waits until both Vector instances of the block have come here."""
    builder().signal(SignalKind.subblock_barrier, id, "")
