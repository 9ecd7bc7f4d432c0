"""A progress bar for a search, shown only on a terminal and only once the search proves long."""

import math
import sys
import time
from typing import Any

_DELAY_S = 1.0
_INTERVAL_S = 0.1


class ProgressBar:
    def __init__(self, title: str) -> None:
        self._title = title
        on_terminal = getattr(sys.stderr, "isatty", bool)()
        self._next = time.monotonic() + _DELAY_S if on_terminal else math.inf
        self._bar: Any = None

    def update(self, prepared: int, finished: int, total: int, best_ms: float) -> None:
        if time.monotonic() < self._next:
            return
        self._bar = self._bar or self._start()
        best = f", best {best_ms:.3g} ms" if math.isfinite(best_ms) else ""
        self._bar.update(
            self._bar.task_ids[0],
            description=f"Tuning {self._title}: {prepared}/{total} built, {finished} tried{best}",
            completed=prepared + finished,
            total=2 * total,
            refresh=True,
        )
        self._next = time.monotonic() + _INTERVAL_S

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()

    @staticmethod
    def _start() -> Any:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        # A thread that redrew it would disturb the timing.
        bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TimeElapsedColumn(),
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
        )
        bar.add_task("", start=True)
        bar.start()
        return bar
