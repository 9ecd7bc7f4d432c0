"""`tilewright kernels`, `tune`, `merge` and `generate`."""

import argparse
import contextlib
import itertools
import math
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TextIO

import tilewright
from tilewright import _core
from tilewright.autotune_progress import ProgressBar
from tilewright.check_commands import ascend_chip
from tilewright.compat.scripts import run_program

_DEFAULT_SIZES = {"m": 256, "n": 512, "k": 1024}
_CPU = -1
_DEFAULT_GROUPS = 128
_SECONDS_FOR_A_SIZE = 40
_MOST_SIZES = 10_000
_INTERRUPTED = 128 + signal.SIGINT


def _say(message: str) -> None:
    print(f"tilewright: {message}", file=sys.stderr, flush=True)


def _filter(options: argparse.Namespace) -> _core.KernelFilter:
    return _core.KernelFilter(",".join(options.kernels), options.A, options.B, options.C)


def _kernels(options: argparse.Namespace) -> int:
    # A reader such as `head` may stop listening.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if options.summary:
        for kind, count in _core.count_kinds(_filter(options), options.chip).items():
            print(f"{count:>9}  {kind}")
    else:
        print("\n".join(_core.kernel_names(_filter(options), options.chip)))
    return 0


def _jobs_for_sizes(options: argparse.Namespace, device: int) -> tuple[list[_core.GemmJob], int]:
    """Also the number of sizes."""
    lists = [getattr(options, name) or [usual] for name, usual in _DEFAULT_SIZES.items()]
    if math.prod(map(len, lists)) > _MOST_SIZES:
        raise ValueError(f"--m, --n and --k make more than {_MOST_SIZES} sizes")
    sizes = list(dict.fromkeys(itertools.product(*lists)))
    if options.group_count is not None and not options.kernels:
        options.kernels = ["02_grouped_matmul_slice_m"]
    groups = _DEFAULT_GROUPS if options.group_count is None else options.group_count
    return _core.jobs_for_sizes(_filter(options), options.chip, sizes, groups, device), len(sizes)


def _jobs_for_script(options: argparse.Namespace, device: int) -> tuple[list[_core.GemmJob], int]:
    if options.m or options.n or options.k or options.group_count is not None:
        raise ValueError("a script brings its own sizes; to pass it such flags, put -- before them")
    # This refuses a malformed filter before the script runs.
    _core.jobs_for_calls(_filter(options), device)
    if status := run_program(options.program):
        raise ValueError(f"the script ended with status {status}, so nothing was tuned")
    jobs = _core.jobs_for_calls(_filter(options), device)
    if not jobs:
        raise ValueError("the script ran no product of tw.ops for which a kernel matches")
    return jobs, len(jobs)


@contextlib.contextmanager
def _csv_file(path: Path | None) -> Iterator[TextIO | None]:
    """Opened first, so that a bad path costs no tuning, but not emptied until there are rows."""
    if path is None:
        yield None
        return
    path = path if path.suffix == ".csv" else path.with_name(path.name + ".csv")
    if path.is_symlink():
        raise ValueError(f"--output {path} is a symbolic link")
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o640)
    with open(descriptor, "w", encoding="ascii") as file:
        yield file


def _rank(options: argparse.Namespace) -> int:
    from tilewright.gemm_report import show_estimates

    if options.program or options.device is not None:
        raise ValueError(
            "--chip ranks kernels by a model, for sizes; it takes no script or --device"
        )
    jobs, sizes = _jobs_for_sizes(options, _CPU)
    share = (options.budget or _SECONDS_FOR_A_SIZE * sizes) / len(jobs)
    reports: list[_core.GemmReport] = []
    with _csv_file(options.output) as file:
        print("These are estimates from a cycle model. Nothing runs, and no winner is stored.")
        for job in jobs:
            with contextlib.closing(
                ProgressBar(f"problem {len(reports) + 1} of {len(jobs)}")
            ) as bar:
                reports.append(_core.rank_kernels(job, options.chip, share, bar.update))
            show_estimates(job.title, options.chip, reports[-1])
        if file:
            file.truncate()
            file.write(_core.to_csv(reports, options.chip))
    return 0


def _find_device(asked: str | None) -> int:
    if asked is None or asked == "cpu":
        return _CPU
    if int(asked) < len(_core.describe_cuda().devices):
        return int(asked)
    _say(f"there is no accelerator {asked} to tune on, so the CPU stands in for it")
    return _CPU


def _tune(options: argparse.Namespace) -> int:
    from tilewright.gemm_report import show

    if options.chip:
        return _rank(options)
    output = options.output and options.output.absolute()  # a script may change the folder
    device = _find_device(options.device)
    jobs, sizes = (_jobs_for_script if options.program else _jobs_for_sizes)(options, device)
    tuner = _core.GemmTuner(jobs, options.budget or _SECONDS_FOR_A_SIZE * sizes)
    reports: list[_core.GemmReport] = []
    with _csv_file(output) as file:
        print(f"Tuning on {_core.machine_of(device)}", flush=True)
        try:
            while report := _tune_next(tuner, len(reports), len(jobs)):
                show(jobs[len(reports)].title, report)
                reports.append(report)
        except KeyboardInterrupt:
            _say("interrupted; the same command goes on from here")
            return _INTERRUPTED
        finally:
            if file and reports:
                file.truncate()
                file.write(_core.to_csv(reports, options.device or "0"))
    if len(reports) < len(jobs):
        _say(f"the budget ran out before {len(jobs) - len(reports)} of the {len(jobs)} problems")
    if not any(trial.outcome.median_ms for report in reports for trial in report.trials):
        raise ValueError("no kernel ran")
    if not all(report.trouble for report in reports):
        print(f"\nThe winners are in {_core.winners_path()}")
    return 0


def _tune_next(tuner: _core.GemmTuner, done: int, total: int) -> _core.GemmReport | None:
    with contextlib.closing(ProgressBar(f"problem {done + 1} of {total}")) as bar:
        return tuner.tune_next(bar.update)


def _merge(options: argparse.Namespace) -> int:
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: _say(str(message))
        for path in options.files:
            print(f"{path}: {tilewright.merge_winners(path)} new or newer")
    print(f"The winners are in {_core.winners_path()}")
    return 0


def _generate(options: argparse.Namespace) -> int:
    if options.chip != "cpu":
        raise ValueError(f"a library can be generated for this CPU only, not for {options.chip}")
    made = _core.generate_library(_filter(options), options.all, options.output)
    print(
        f"Wrote a CMake project for {_core.describe_host().isa} to {options.output}\n"
        f"kernels: {made.kernels}, programs: {made.programs}, source files: {made.source_files}, "
        f"winners: {made.winners}"
    )
    if made.winners_left_out:
        _say(f"stored winners that --kernels leaves out: {made.winners_left_out}")
    return 0


def _whole_number(text: str) -> int:
    if not (text.isascii() and text.strip().isdigit() and len(text) < 19):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size")
    return int(text)


def _sizes(text: str) -> list[int]:
    parts = text.split(",")
    if any(part.startswith("0") and len(part) > 1 for part in parts[1:]):
        raise argparse.ArgumentTypeError(f"commas part the sizes of a list, so {text!r} is unclear")
    return list(map(_whole_number, parts))


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")


def _device(text: str) -> str:
    if text != "cpu" and not (text.isascii() and text.isdigit()):
        raise argparse.ArgumentTypeError(f"{text!r} is neither cpu nor the number of a device")
    return text


def _reporting(command: Callable[[argparse.Namespace], int]) -> Callable[[argparse.Namespace], int]:
    def run(options: argparse.Namespace) -> int:
        try:
            return command(options)
        except (ValueError, OSError, RuntimeError, tilewright.CompileError) as error:
            _say(str(error))
            return 1

    return run


def add_commands(add_parser: Callable[..., argparse.ArgumentParser], program: str) -> None:
    def add(command: Callable[..., int], purpose: str, **more: str) -> Callable[..., object]:
        name = command.__name__.removeprefix("_")
        parser = add_parser(name, help=purpose, description=purpose, allow_abbrev=False, **more)
        if command is _tune:
            parser.set_defaults(program=None)
        parser.set_defaults(action=_reporting(command))
        if command is not _merge:
            meaning = "only kernels whose names hold this, or any of a list with commas"
            parser.add_argument(
                "--kernels", action="append", default=[], metavar="SUBSTRING", help=meaning
            )
            for operand, example in ("A", "fp16:row"), ("B", "int8:column"), ("C", "fp32:row"):
                meaning = f"only kernels with this {operand}, such as {example}"
                parser.add_argument(
                    f"--{operand}", default="", metavar="DTYPE:LAYOUT", help=meaning
                )
        return parser.add_argument

    option = add(_kernels, "list the GEMM kernels of the manifest")
    option("--chip", default="cpu", help="cpu (default), 910b, a3, 950, a100 or h100")
    option("--summary", action="store_true", help="only count the kernels of each kind")

    option = add(
        _tune,
        "verify and time GEMM kernels, and store the fastest for tw.ops to use",
        usage=f"%(prog)s [OPTION ...] [{program}]",
        epilog="With a program, it runs that first, and tunes the products that it called.",
    )
    for name, usual in _DEFAULT_SIZES.items():
        meaning = f"a size, or a list with commas (default: {usual})"
        option(f"--{name}", type=_sizes, action="extend", metavar="SIZES", help=meaning)
    meaning = f"the groups of a grouped kernel (default: {_DEFAULT_GROUPS})"
    option("--group_count", type=_whole_number, metavar="COUNT", help=meaning)
    option("--device", type=_device, help="cpu, or the number of a CUDA device")
    meaning = "rank the kernels of 910b, a3 or 950 by a cycle model, instead of timing any"
    option("--chip", type=ascend_chip, help=meaning)
    option("--output", type=Path, metavar="FILE", help="write a row of CSV for each kernel")
    meaning = f"when to stop trying kernels (default: {_SECONDS_FOR_A_SIZE} for each size)"
    option("--budget", type=_seconds, metavar="SECONDS", help=meaning)
    option("--accu_dtype", choices=["fp32"], help=argparse.SUPPRESS)

    option = add(_merge, "take in the stored winners of other machines")
    option("files", nargs="+", metavar="FILE", help="a winners.txt")

    option = add(_generate, "write GEMM kernels and stored winners as a C++ library")
    option("-o", "--output", type=Path, required=True, metavar="DIR")
    option("--chip", default="cpu", help=argparse.SUPPRESS)
    option("--all", action="store_true", help="every dtype and layout, not only the usual ones")
