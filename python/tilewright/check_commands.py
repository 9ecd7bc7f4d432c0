"""`tilewright check` and `tilewright profile`."""

import argparse
import dataclasses
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tilewright import _core, compat
from tilewright.check import Finding, plural, summary
from tilewright.check_watch import Watch
from tilewright.compat.scripts import run_program
from tilewright.timeline import Profile, trace

Records = list[dict[str, Any]]


def ascend_chip(name: str) -> str:
    try:
        if name.replace("_", "").isalnum() and _core.Architecture(name).name in (
            "910b",
            "a3",
            "950",
        ):
            return name
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{name!r} is not 910b, a3, 950 or an Ascend device's name")


def _output(name: str) -> Path:
    """The program may change the working directory, and may run for long."""
    path = Path(name).absolute()
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"cannot write {name}")
    return path


def _watch(options: argparse.Namespace) -> tuple[int, Records]:
    stdout, stderr = sys.stdout, sys.stderr
    with tempfile.TemporaryDirectory(prefix="tilewright-") as folder:
        watch = Watch(options.command, options.chip, folder)
        watch.start()
        compat.install()
        try:
            status = run_program(options.program)
        except KeyboardInterrupt:
            status = 130
        sys.stdout, sys.stderr = stdout, stderr
        records = list(watch.records())
    if not records and not status:
        print(f"tilewright {options.command}: the program called no kernel", file=sys.stderr)
        status = 1
    return status, records


def _folded(records: Records) -> list[Finding]:
    """One finding for each kind and pair of lines, over all calls."""
    findings: dict[object, Finding] = {}
    for record in records:
        places: list[object] = []
        for fields in record["findings"]:
            finding = Finding(**fields)
            place = dataclasses.astuple(dataclasses.replace(finding, message="", count=0))
            # One call may have several at a place, such as one for each buffer that overflows.
            key = place, places.count(place)
            places.append(place)
            if key in findings:
                findings[key].count += finding.count
            else:
                finding.message += f"\nnote: first in {record['test']}" if record["test"] else ""
                findings[key] = finding
    return sorted(findings.values(), key=lambda f: (f.severity != "error", f.file, f.line))


def _check(options: argparse.Namespace) -> int:
    status, records = _watch(options)
    findings = _folded(records)
    ok = all(finding.severity != "error" for finding in findings)
    not_checked = [phrase for record in records for phrase in record["not_checked"]]
    not_checked = list(dict.fromkeys([*not_checked, "kernels that were not called"]))
    if "other shapes and data" in not_checked and "other shapes" in not_checked:
        not_checked.remove("other shapes")
    if records:
        subject = f"{plural(len(records), 'kernel call')} on {options.chip}"
        print(summary(findings, subject, not_checked), flush=True)
    if options.json:
        report = {"ok": ok and bool(records), "chip": options.chip, "calls": len(records)}
        report["findings"] = list(map(dataclasses.asdict, findings))
        for key in ("memory", "peaks"):
            report[key] = [{"kernel": r["kernel"]} | entry for r in records for entry in r[key]]
        report["not_checked"] = not_checked
        options.json.write_text(json.dumps(report, indent=2) + "\n", encoding="ascii")
    return status if ok else 1


def _profile(options: argparse.Namespace) -> int:
    status, records = _watch(options)
    profiles = list(map(Profile.from_dict, records))
    for profile in profiles:
        print(profile, end="\n\n")
    if profiles:
        print("These are estimates from a cycle model: good for ranking, not measured on a chip.")
    if options.trace:
        options.trace.write_text(json.dumps(trace(profiles)), encoding="ascii")
        print(f"Wrote {options.trace}, which ui.perfetto.dev opens.")
    return status


def add_commands(add_parser: Callable[..., argparse.ArgumentParser], program: str) -> None:
    def add(name: str, action: object, purpose: str, option: str, meaning: str) -> None:
        usage = f"%(prog)s {program} [--chip CHIP] [{option} FILE]"
        parser = add_parser(
            name, usage=usage, help=purpose, description=purpose, allow_abbrev=False
        )
        parser.add_argument(
            "--chip", type=ascend_chip, default="910b", help="910b (default), a3 or 950"
        )
        parser.add_argument(option, type=_output, metavar="FILE", help=meaning)
        parser.set_defaults(action=action, program=[])

    add(
        "check",
        _check,
        "run a program, and find the faults that its kernels would have on an Ascend chip",
        "--json",
        "also write the report as JSON",
    )
    add(
        "profile",
        _profile,
        "run a program, and estimate its kernels' timelines on an Ascend chip",
        "--trace",
        "also write the timelines, for Perfetto",
    )
