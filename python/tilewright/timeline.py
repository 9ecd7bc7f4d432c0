"""Estimates a kernel's time on an Ascend chip, pipe by pipe. See docs/checking.md."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from tilewright import _core
from tilewright.check import chip_name, require_kernel, source_line
from tilewright.kernel import Kernel

# Perfetto opens more, but nobody reads more.
_MOST_SPANS = 20_000


@dataclasses.dataclass
class Pipe:
    """How long a pipe is busy on an average core, and the line that keeps it busy for longest."""

    name: str
    microseconds: float
    file: str
    line: int


@dataclasses.dataclass
class Span:
    """One instruction on the first core."""

    lane: str
    label: str
    start: float
    microseconds: float
    block: int
    file: str
    line: int


@dataclasses.dataclass(repr=False)
class Profile:
    """Estimates from a cycle model. They rank tilings; they do not predict a chip's timings."""

    kernel: str
    chip: str
    microseconds: float
    # The busiest first.
    pipes: list[Pipe]
    # How long the traffic that misses L2 would take by itself.
    memory_microseconds: float
    loaded_bytes: int
    stored_bytes: int
    fits: bool
    spans: list[Span]

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Profile":
        pipes = [Pipe(**pipe) for pipe in fields["pipes"]]
        spans = [Span(**span) for span in fields["spans"]]
        return dataclasses.replace(cls(**fields), pipes=pipes, spans=spans)

    def __repr__(self) -> str:
        def row(name: str, time: float, remark: str) -> str:
            share = time / self.microseconds if self.microseconds else 0
            return f"  {name:<12}{time:>10.1f} us {share:>5.0%}  {remark}"

        busiest = f"; the busiest pipe is {self.pipes[0].name}" if self.pipes else ""
        lines = [f"{self.kernel} on {self.chip}: an estimated {self.microseconds:.1f} us{busiest}"]
        for pipe in self.pipes:
            source = f"line {pipe.line}: {source_line(pipe.file, pipe.line)}"
            lines.append(row(pipe.name, pipe.microseconds, source))
        moved = f"{self.loaded_bytes / 1e6:,.2f} MB in, {self.stored_bytes / 1e6:,.2f} MB out"
        lines.append(row("memory", self.memory_microseconds, f"what misses L2, of {moved}"))
        if not self.fits:
            lines.append("  warning: the tiles do not fit this chip; `tilewright check` says why")
        return "\n".join(lines)


def profile(kernel: Kernel, *args: Any, chip: str = "910b") -> Profile:
    """Estimates the call `kernel(*args)` on an Ascend chip. It changes no argument."""
    fields = _core.profile(require_kernel(kernel), args, chip_name(chip), _MOST_SPANS)
    return Profile.from_dict(fields | {"kernel": kernel.program.name, "chip": chip})


def _events(process: int, result: Profile) -> Iterator[dict[str, Any]]:
    def naming(what: str, name: str, **ids: int) -> dict[str, Any]:
        return {"ph": "M", "name": what, "pid": process, **ids, "args": {"name": name}}

    yield naming("process_name", f"{result.kernel} on {result.chip}, core 0 (estimated)")
    # Ids are unique in a trace, as those of real threads are.
    names = sorted({span.lane for span in result.spans})
    lanes = {lane: 100 * process + number for number, lane in enumerate(names)}
    for lane, thread in lanes.items():
        yield naming("thread_name", lane, tid=thread)
    for span in result.spans:
        # Perfetto counts nanoseconds, and drops a span that rounding makes overlap the one before.
        start, end = round(span.start, 3), round(span.start + span.microseconds, 3)
        yield {
            "ph": "X",
            "name": span.label,
            "pid": process,
            "tid": lanes[span.lane],
            "ts": start,
            "dur": round(end - start, 3),
            "args": {"block": span.block, "line": f"{span.file}:{span.line}"},
        }


def trace(profiles: Sequence[Profile]) -> dict[str, Any]:
    """The timelines in the Trace Event Format. As JSON, Perfetto opens it."""
    events = [event for number, each in enumerate(profiles) for event in _events(number + 1, each)]
    return {"traceEvents": events, "displayTimeUnit": "ns"}
