"""Times Tilewright, its peers and the machine's limit in turns, so that drift hits all alike."""

import statistics
import time
from dataclasses import dataclass, field
from operator import attrgetter

from limits import Work

# Each turn is long enough for the clock, and for the previous contestant's threads to settle.
TURN_SECONDS = 0.03


@dataclass
class Case:
    name: str
    ours: Work
    peers: dict[str, Work]
    # Ways to do the least work that the case needs; the fastest is the limit.
    limits: list[Work] = field(default_factory=list)
    # Other work that it needs as well, such as arithmetic beside traffic. The slower is the limit.
    floor: list[Work] = field(default_factory=list)


@dataclass
class Timing:
    samples: list[float] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def spread(self) -> float:
        """Half the interquartile range, as a share of the median."""
        low, _, high = statistics.quantiles(self.samples, n=4)
        return (high - low) / 2 / self.median


@dataclass
class Result:
    name: str
    ours: Timing
    peer_name: str
    peer: Timing
    limit: Timing | None = None

    @property
    def speed_up(self) -> float:
        return self.peer.median / self.ours.median

    @property
    def share(self) -> float:
        return self.limit.median / self.ours.median if self.limit else 0

    @property
    def meets_the_rule(self) -> bool:
        return self.speed_up >= 2 or (self.speed_up >= 1 and self.share >= 0.85)


def _seconds(work: Work, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - start) / calls


def _calls_per_turn(work: Work, turn: float) -> int:
    work()
    return max(1, round(turn / min(_seconds(work, 1) for _ in range(2))))


def measure(case: Case, rounds: int, turn: float = TURN_SECONDS) -> Result:
    contestants = [case.ours, *case.peers.values(), *case.limits, *case.floor]
    calls = [_calls_per_turn(work, turn) for work in contestants]
    timings = [Timing() for _ in contestants]
    for _ in range(rounds):
        for work, count, timing in zip(contestants, calls, timings, strict=True):
            # Threads that another contestant has put to sleep wake up outside the timing.
            if count > 1:
                work()
            timing.samples.append(_seconds(work, count) / getattr(work, "times", 1))

    peers = dict(zip(case.peers, timings[1:], strict=False))
    best = min(peers, key=lambda name: peers[name].median)
    ways = timings[1 + len(peers) :]
    by_median = attrgetter("median")
    fastest = min(ways[: len(case.limits)], key=by_median, default=None)
    limit = max([fastest, *ways[len(case.limits) :]], key=by_median) if fastest else None
    return Result(case.name, timings[0], best, peers[best], limit)


HEADER = (
    "| Case | Tilewright | Fastest peer | Speed-up | Share of the limit |\n|---|---|---|---|---|"
)


def _shown(timing: Timing) -> str:
    seconds = timing.median
    scale, unit = (1, "s") if seconds >= 0.1 else (1e3, "ms") if seconds >= 1e-4 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit} ±{timing.spread:.0%}"


def row(result: Result) -> str:
    share = f"{result.share:.0%}" if result.limit else ""
    peer = f"{_shown(result.peer)}, {result.peer_name}"
    speed_up = f"{result.speed_up:.2f}x"
    return f"| {result.name} | {_shown(result.ours)} | {peer} | {speed_up} | {share} |"
