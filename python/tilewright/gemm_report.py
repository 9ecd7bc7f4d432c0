"""What `tilewright tune` prints for one problem."""

from rich.console import Console

from tilewright import _core

_SHOWN = 10
_HEADING = f"{'median us':>12} {'spread':>7} {'GFLOP/s':>8} {'of limit':>9}  kernel"


def _row(report: _core.GemmReport, trial: _core.GemmTrial) -> str:
    ms, spread = trial.outcome.median_ms, trial.outcome.spread
    figures = f"{ms * 1e3:12.3f} {spread:7.1%} {report.gflops(trial):8.1f}"
    return f"{figures} {report.limit_ms / ms:9.0%}  {trial.name}"


def _counts(trials: list[_core.GemmTrial], done: str = "verified and timed") -> str:
    waiting = [t.outcome for t in trials if t.outcome.status == _core.Status.untried]
    counts = {
        done: sum(t.outcome.median_ms > 0 for t in trials),
        "of them before the interruption": sum(t.resumed for t in trials),
        "failed": sum(t.outcome.status == _core.Status.failed for t in trials),
        "unsuited to this size": sum(bool(outcome.reason) for outcome in waiting),
        "left when the budget ran out": sum(not outcome.reason for outcome in waiting),
    }
    return ", ".join(f"{count} {meaning}" for meaning, count in counts.items() if count)


def show(title: str, report: _core.GemmReport) -> None:
    # Names are long, and must stay whole to be copied.
    say = Console(markup=False, highlight=False, soft_wrap=True).print
    trials, winner, incumbent = report.trials, report.winner, report.incumbent
    say(f"\n{title}", style="bold")
    say(f"{len(trials)} kernels: {_counts(trials)}")
    if winner is None or incumbent is None:
        say(report.trouble, style="red")
        return
    for trial in [t for t in trials if t.outcome.status == _core.Status.failed][:_SHOWN]:
        say(f"{trial.name} failed: {trial.outcome.reason}", style="red")
    say(f"Top {_SHOWN}:\n{_HEADING}")
    timed = [trial for trial in trials if trial.outcome.median_ms > 0]
    for trial in sorted(timed, key=lambda trial: trial.outcome.median_ms)[:_SHOWN]:
        say(_row(report, trial), style="green" if trial.name == winner.name else None)
    if report.noisy:
        say("The times vary widely. If the machine was busy, tune again.", style="yellow")
    gain = incumbent.outcome.median_ms / winner.outcome.median_ms
    if report.trouble:
        say(report.trouble, style="red")
    elif winner.name == incumbent.name:
        say(f"tw.ops keeps the kernel that it used before:\n{_row(report, winner)}")
    else:
        say(f"tw.ops now uses {winner.name}" + (f", {gain:.2f}x as fast as before" if gain else ""))


def show_estimates(title: str, chip: str, report: _core.GemmReport) -> None:
    print(
        f"\n{title} on {chip}\n{len(report.trials)} kernels: {_counts(report.trials, 'estimated')}"
    )
    print(f"Top {_SHOWN}:\n{'estimated us':>12} {'of limit':>9}  {'busiest pipe':<13} kernel")
    estimated = [trial for trial in report.trials if trial.outcome.median_ms > 0]
    for trial in sorted(estimated, key=lambda trial: trial.outcome.median_ms)[:_SHOWN]:
        ms = trial.outcome.median_ms
        print(
            f"{ms * 1e3:12.1f} {report.limit_ms / ms:9.0%}  {trial.busiest_pipe:<13} {trial.name}"
        )
