"""Says what works on this machine, and what is missing."""

import importlib.metadata
import platform
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy
from rich.console import Console
from rich.table import Table
from rich.text import Text

import tilewright as tw
import tilewright.language as T
from tilewright import _core

_STYLES = {"ok": "green", "note": "yellow", "failed": "red"}


class Finding(NamedTuple):
    subject: str
    state: str
    detail: str


def _try_a_kernel(subject: str, target: str) -> Finding:
    row: Any = T.Tensor(100)

    @T.prim_func
    def double(A: row, B: row) -> None:
        T.vadd(A, A, B)

    a = numpy.arange(100, dtype="float32")
    try:
        is_right = numpy.array_equal(tw.compile(double, out_idx=1, target=target)(a), 2 * a)
    except (tw.CompileError, tw.KernelError) as error:
        return Finding(subject, "failed", error.message)
    if not is_right:
        return Finding(subject, "failed", "gave a wrong result")
    return Finding(subject, "ok", "built, ran and gave the right result")


def _examine_host() -> Iterator[Finding]:
    try:
        host = _core.describe_host()
    except ValueError as error:
        yield Finding("environment", "failed", str(error))
        return
    yield Finding("CPU", "ok", f"{platform.machine()}, {host.isa}")
    if host.openmp:
        yield Finding("threads", "ok", f"{host.threads}, from {host.openmp}")
    else:
        yield Finding("threads", "note", "1, because no OpenMP library (libgomp) was found")
    if host.cache_writable:
        yield Finding("cache", "ok", host.cache_directory)
    else:
        yield Finding("cache", "note", f"each process rebuilds its kernels: {host.cache_problem}")
    if host.compiler_problem:
        yield Finding("C++ compiler", "failed", host.compiler_problem)
    else:
        yield Finding("C++ compiler", "ok", host.compiler)
        yield _try_a_kernel("test kernel", "cpu")


def _examine_cuda() -> Iterator[Finding]:
    machine = _core.describe_cuda()
    if machine.driver_problem:
        yield Finding("CUDA driver", "note", machine.driver_problem)
    else:
        yield Finding("CUDA driver", "ok", machine.driver)
    for index, device in enumerate(machine.devices):
        yield Finding(f"CUDA device {index}", "ok", f"{device.name}, sm_{device.architecture}")
    if machine.compiler_problem:
        yield Finding("CUDA compiler", "note", machine.compiler_problem)
        return
    yield Finding("CUDA compiler", "ok", machine.compiler)
    if machine.devices:
        # The CPU's kernels work all the same.
        tried = _try_a_kernel("CUDA kernel", "cuda")
        yield tried._replace(state="note") if machine.devices[0].architecture < 80 else tried


def _examine_torch() -> Finding:
    try:
        return Finding("PyTorch", "ok", importlib.metadata.version("torch"))
    except importlib.metadata.PackageNotFoundError:
        return Finding("PyTorch", "note", "not installed; kernels take NumPy arrays without it")


def main() -> int:
    findings = [*_examine_host(), *_examine_cuda(), _examine_torch()]
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for subject, state, detail in findings:
        table.add_row(subject, Text(state, _STYLES[state]), Text(detail))
    console = Console(highlight=False)
    console.print(f"Tilewright {tw.__version__} on Python {platform.python_version()}", table)
    return int(any(finding.state == "failed" for finding in findings))
