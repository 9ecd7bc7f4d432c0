import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

import tilewright

pytest.register_assert_rewrite("support")

HARNESS = Path(__file__).resolve().parents[1] / "cuda" / "harness" / "libcuda_harness.so"


def pytest_configure(config):
    # Children may start in another folder, and must import the same package.
    os.environ["PYTHONPATH"] = str(Path(tilewright.__file__).resolve().parents[1])
    # CUDA kernels run on a simulated device, unless a real one is asked for.
    if os.environ.get("TILEWRIGHT_TEST_CUDA") != "device":
        os.environ["TILEWRIGHT_CUDA_DRIVER"] = os.environ["TILEWRIGHT_NVRTC"] = str(HARNESS)
    if not hasattr(config, "workerinput"):
        cache = os.environ["TILEWRIGHT_CACHE_DIR"] = tempfile.mkdtemp(prefix="tilewright-tests-")
        config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))


@pytest.fixture(params=["interpreter", "cpu", pytest.param("cuda", marks=pytest.mark.any_isa)])
def target(request):
    return request.param


@pytest.fixture(params=["interpreter", "cpu"])
def host_target(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(20240229)
