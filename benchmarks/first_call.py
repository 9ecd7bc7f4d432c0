"""From a function's definition to its first result, in a new process with empty caches."""

import os
import subprocess
import sys
import tempfile
import time

from harness import Result, Timing

NAME = "first call, softmax 4096x4096"
RUNS = 3


def _cold(contestant: str) -> float:
    with tempfile.TemporaryDirectory() as empty:
        caches = dict.fromkeys(("TILEWRIGHT_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"), empty)
        environment = {**os.environ, **caches, "TMPDIR": empty}
        return float(
            subprocess.check_output([sys.executable, __file__, contestant], env=environment)
        )


def measure() -> Result:
    ours, peer = Timing(), Timing()
    for _ in range(RUNS):
        ours.samples.append(_cold("tilewright"))
        peer.samples.append(_cold("torch"))
    return Result(NAME, ours, "torch.compile", peer)


def _time_first_call(contestant: str) -> float:
    import torch

    from tilewright import samples

    x = torch.randn(4096, 4096)
    start = time.perf_counter()
    if contestant == "tilewright":
        samples.softmax(4096, 4096, "float32")(x)
    else:
        torch.compile(lambda x: torch.softmax(x, -1))(x)
    return time.perf_counter() - start


if __name__ == "__main__":
    print(_time_first_call(sys.argv[1]))
