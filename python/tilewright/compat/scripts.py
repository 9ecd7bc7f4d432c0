"""Runs a program in this process, as the `python` command would."""

import importlib.util
import os
import runpy
import sys
from types import ModuleType, TracebackType


def _run_code(code: str) -> None:
    import linecache

    # Kernels are read from their source, so it has to be found.
    name = "<command>"
    linecache.cache[name] = len(code), None, code.splitlines(keepends=True), name
    main = sys.modules["__main__"] = ModuleType("__main__")
    exec(compile(code, name, "exec"), vars(main))


def _start(arguments: list[str]) -> None:
    first, *rest = arguments
    if first == "-m":
        sys.argv, sys.path[0] = rest, os.getcwd()
        if importlib.util.find_spec(rest[0].partition(".")[0]) is None:
            raise SystemExit(f"tilewright: no module named {rest[0]}")
        runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
    elif first == "-c":
        sys.argv, sys.path[0] = [first, *rest[1:]], ""
        _run_code(rest[0])
    elif os.path.exists(first):
        sys.argv, sys.path[0] = arguments, os.path.dirname(os.path.realpath(first))
        runpy.run_path(os.path.abspath(first), run_name="__main__")
    else:
        raise SystemExit(f"tilewright: cannot open {first}: no such file")


def _from_the_program(frames: TracebackType | None) -> TracebackType | None:
    while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
        frames = frames.tb_next
    return frames


def run_program(arguments: list[str]) -> int:
    """Takes a script, `-m module` or `-c code`, then its arguments. Returns the exit status."""
    if sys.flags.safe_path:
        sys.path.insert(0, "")  # the slot for the program's folder
    try:
        _start(arguments)
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except Exception as error:
        frames = _from_the_program(error.__traceback__)
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        return 1
    return 0
