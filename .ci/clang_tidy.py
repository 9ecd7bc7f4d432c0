"""Runs clang-tidy on each source file of a CMake build, once, on all cores."""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def flags_of(command: str) -> list[str]:
    """What decides how a file parses. The rest, such as GCC's precompiled header, is left out."""
    words = shlex.split(command)
    flags = [word for word in words if word.startswith(("-I", "-D", "-m", "-std", "-fopenmp"))]
    return flags + [f"-isystem{words[i + 1]}" for i, word in enumerate(words) if word == "-isystem"]


def is_clean(entry: dict[str, str]) -> bool:
    command = ["clang-tidy", "--quiet", entry["file"], "--", *flags_of(entry["command"])]
    done = subprocess.run(command, cwd=entry["directory"], capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stdout, done.stderr, flush=True)
    return done.returncode == 0


def main(build: Path) -> int:
    entries = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        path = (Path(entry["directory"]) / entry["file"]).resolve()
        folder = path.relative_to(ROOT).parts[0] if path.is_relative_to(ROOT) else ""
        if folder in ("benchmarks", "examples", "python", "src", "tests"):
            # The tiles differ by instruction set, so their tests are read once for each.
            entries[path, *(flag for flag in flags_of(entry["command"]) if flag[1] == "m")] = entry
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failed = list(pool.map(is_clean, entries.values())).count(False)
    print(f"clang-tidy: {len(entries)} files read, {failed} with findings")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
