"""The `tilewright` command."""

import argparse
import importlib
import sys
from collections.abc import Sequence
from pathlib import Path

import tilewright
from tilewright import check_commands, compat, gemm_commands, kernel
from tilewright.compat.scripts import run_program

_SUFFIXES = {"cpu": ".cpp", "cuda": ".cu", "interpreter": ".tile"}


def _run(options: argparse.Namespace) -> int:
    compat.install()
    return run_program(options.program)


def _emit(options: argparse.Namespace) -> int:
    written: dict[str, Path] = {}

    def write(compiled: tilewright.Kernel) -> None:
        source = compiled.get_kernel_source(options.target)
        if source in written:
            return
        name = f"{len(written):03}_{compiled.program.name}{_SUFFIXES[options.target]}"
        path = written[source] = directory / name
        path.write_text(source, encoding="utf-8")
        print(f"wrote {path}", file=sys.stderr)

    directory: Path = options.output.resolve()
    directory.mkdir(parents=True, exist_ok=True)
    kernel.observers.append(write)
    status = _run(options)
    if not written and not status:
        print("tilewright emit: the program compiled no kernel", file=sys.stderr)
        return 1
    return status


def _report(options: argparse.Namespace) -> int:
    return int(importlib.import_module(f"tilewright.{options.command}").main())


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tilewright", description=tilewright.__doc__)
    parser.add_argument("--version", action="version", version=tilewright.__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    program = "(SCRIPT | -m MODULE | -c CODE) [ARGUMENT ...]"

    run = commands.add_parser(
        "run", usage=f"%(prog)s {program}", help="run a TileLang-Ascend program, unchanged"
    )
    run.set_defaults(action=_run, program=[])

    emit = commands.add_parser(
        "emit",
        usage=f"%(prog)s {program} [--target TARGET] -o DIR",
        help="run a program, and write the source of each kernel that it compiles",
        allow_abbrev=False,
    )
    emit.add_argument("--target", choices=_SUFFIXES, default="cpu")
    emit.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    emit.set_defaults(action=_emit, program=[])

    check_commands.add_commands(commands.add_parser, program)

    demo = commands.add_parser("demo", help="a short tour, with checked results and speeds")
    demo.set_defaults(action=_report)
    doctor = commands.add_parser("doctor", help="what works on this machine, and what is missing")
    doctor.set_defaults(action=_report)

    gemm_commands.add_commands(commands.add_parser, program)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = _parser()
    # Everything after `run` belongs to the program, its --help included.
    is_run = arguments[:1] == ["run"] and arguments[1:2] not in (["-h"], ["--help"])
    own = 1 if is_run else len(arguments)
    if not is_run and "--" in arguments:  # and so does everything after this
        own = arguments.index("--")
        del arguments[own]
    options, rest = parser.parse_known_args(arguments[:own])
    rest += arguments[own:]
    # A default of None means that the command also works without a program.
    names_one = bool(rest) and (rest[0] in ("-m", "-c") or not rest[0].startswith("-"))
    if "program" in options and (options.program is not None or names_one):
        if rest in ([], ["-m"], ["-c"]):
            parser.error(f"{options.command} needs a script, or -m and a module")
        options.program = rest
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return int(options.action(options))
