import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

import tilewright

pytest.register_assert_rewrite("support")


def pytest_configure(config):
    # Children may start in another folder, and must import the same package.
    os.environ["PYTHONPATH"] = str(Path(tilewright.__file__).resolve().parents[1])
    if not hasattr(config, "workerinput"):
        cache = os.environ["TILEWRIGHT_CACHE_DIR"] = tempfile.mkdtemp(prefix="tilewright-tests-")
        config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))


@pytest.fixture(params=["interpreter", "cpu"])
def target(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(20240229)
