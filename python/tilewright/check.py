"""Finds a kernel's faults on an Ascend chip, with no chip at hand. See docs/checking.md."""

import dataclasses
import linecache
import textwrap
from collections.abc import Sequence
from typing import Any

from tilewright import _core
from tilewright.check_refit import fitting_arguments
from tilewright.kernel import Kernel


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def source_line(file: str, line: int) -> str:
    return linecache.getline(file, line).strip()


@dataclasses.dataclass
class Finding:
    """One fault, however often it occurred. The message has the values of the first time."""

    kind: str
    severity: str
    file: str
    line: int
    message: str
    # The second line that the message names; 0 if there is none.
    other_file: str = ""
    other_line: int = 0
    count: int = 1

    def __str__(self) -> str:
        headline, *notes = self.message.split("\n")
        lines = [f"{self.file}:{self.line}: {self.severity}: {headline} [{self.kind}]"]
        for file, line in dict.fromkeys(
            [(self.file, self.line), (self.other_file, self.other_line)]
        ):
            if source := source_line(file, line):
                lines.append(f"{line:>7} | {source}")
        if self.count > 1:
            notes.append(f"note: found {self.count:,} times")
        return "\n".join(lines + [textwrap.indent(note, "  ") for note in notes])


@dataclasses.dataclass
class Allocation:
    """The room of a tile, or of an operation's scratch: aligned, and for all its copies."""

    name: str
    space: str
    bytes: int
    copies: int
    estimated: bool
    launch: int
    file: str
    line: int


@dataclasses.dataclass
class Peak:
    """The most that a launch needs of one buffer at a time."""

    space: str
    bytes: int
    capacity: int
    launch: int


def summary(findings: Sequence[Finding], subject: str, not_checked: Sequence[str]) -> str:
    """The findings, and a closing line."""
    errors = sum(finding.severity == "error" for finding in findings)
    counts = f"{plural(errors, 'error')} and {plural(len(findings) - errors, 'warning')}"
    closing = f"{counts} in {subject}. Not checked: {'; '.join(not_checked)}."
    return "\n\n".join([*map(str, findings), closing])


@dataclasses.dataclass(repr=False)
class Report:
    """What `check` found. Print it to read it."""

    kernel: str
    chip: str
    findings: list[Finding]
    memory: list[Allocation]
    peaks: list[Peak]
    not_checked: list[str]

    @property
    def ok(self) -> bool:
        """Whether no finding is an error."""
        return all(finding.severity != "error" for finding in self.findings)

    def to_dict(self) -> dict[str, Any]:
        """For JSON; the keys are the names of the attributes."""
        return {"ok": self.ok} | dataclasses.asdict(self)

    def __repr__(self) -> str:
        return summary(self.findings, f"{self.kernel} on {self.chip}", self.not_checked)


def require_kernel(kernel: object) -> Kernel:
    if isinstance(kernel, Kernel):
        return kernel
    advice = "compile it first" if isinstance(kernel, _core.Program) else "call a factory first"
    raise TypeError(f"expected a compiled kernel, not {type(kernel).__name__}; {advice}")


def chip_name(chip: object) -> str:
    if not isinstance(chip, str):
        raise TypeError(f'chip must be a name such as "910b", not {type(chip).__name__}')
    return chip


def check(kernel: Kernel, *args: Any, chip: str = "910b") -> Report:
    """Checks the call `kernel(*args)` for an Ascend chip: "910b", "a3", "950" or a device's name.

    It changes no argument, and reports a fault instead of raising it.
    """
    found = _core.check(require_kernel(kernel), args, chip_name(chip))
    findings = [Finding(**fields) for fields in found["findings"]]
    overflows = [f for f in findings if (f.kind, f.severity) == ("capacity", "error")]
    if overflows and (calls := fitting_arguments(kernel, args, chip)):
        overflows[0].message += f"\nhelp: the kernel fits with {calls}"
    return Report(
        kernel.program.name,
        chip,
        findings,
        [Allocation(**fields) for fields in found["memory"]],
        [Peak(**fields) for fields in found["peaks"]],
        found["not_checked"],
    )


def verify(kernel: Kernel, *args: Any, tolerance: float | None = None) -> None:
    """Raises KernelError for the first output where the kernel and the interpreter differ.

    It changes no argument. An element may be off by `tolerance` times the sum of its own size and
    the typical size in its tensor. By default that follows from the kernel's dtypes, and is zero
    if all its operations are exact.
    """
    _core.verify(require_kernel(kernel), args, tolerance)
