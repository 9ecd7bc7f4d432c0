"""`tw.profile`, `tw.verify`, and the two commands."""

import csv
import itertools
import json
import runpy
import textwrap
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as T
from checking import SINGLE_BUFFERS, inputs_of
from support import blames, python, sample, write
from tilewright import carver, samples

pytestmark = pytest.mark.any_isa
ROOT = Path(__file__).parents[2]

SCRIPT = textwrap.dedent("""
    import numpy as np
    import tilelang
    import tilelang.language as T

    BY_HAND = {tilelang.PassConfigKey.NPUIR_DISABLE_HIVM_AUTO_INJECT_SYNC: True}

    def double(pass_configs=None):
        @T.prim_func
        def main(X: T.Tensor(64), Y: T.Tensor(64)):
            with T.Kernel(1, is_npu=True):
                x = T.alloc_ub(64, "float32")
                T.copy(X, x)
                T.copy(x, Y)

        kernel = tilelang.compile(main, -1, "interpreter", pass_configs=pass_configs)
        for _ in range(3):
            assert kernel(np.ones(64, "float32")).sum() == 64
""")


def tilewright(*arguments, **options):
    return python("-m", "tilewright", *arguments, **options)


def test_check_runs_the_program_and_closes_with_what_it_left_out(tmp_path):
    script = write(tmp_path / "good.py", SCRIPT + "double(); print('ran')")
    lines = tilewright("check", script, "--chip", "a3").stdout.splitlines()
    assert lines[0] == "ran" and len(lines) == 2
    assert lines[1].startswith("0 errors and 0 warnings in 3 kernel calls on a3. Not checked: ")


def test_check_folds_repeats_exits_with_one_and_writes_json(tmp_path):
    script = write(tmp_path / "bad.py", SCRIPT + "double(BY_HAND); import os; os.chdir('/')")
    output = tilewright("check", "--json", "r.json", script, cwd=tmp_path, status=1).stdout
    assert output.count(": error: ") == 1 and f"{script}:14: error: pipe MTE3 reads x[0]" in output
    assert "14 | T.copy(x, Y)" in output and "13 | T.copy(X, x)" in output
    report = json.loads((tmp_path / "r.json").read_text())
    (finding,), (tile,) = report["findings"], report["memory"]
    assert report["ok"] is False and (tile["name"], tile["space"], tile["bytes"]) == (
        "x",
        "ub",
        256,
    )
    assert [finding[key] for key in ("kind", "severity", "file", "line", "count")] == [
        "race",
        "error",
        str(script),
        14,
        3,
    ]


def test_check_covers_a_test_suite_and_the_processes_that_it_starts(tmp_path):
    write(tmp_path / "kernels.py", SCRIPT)
    suite = """
        import subprocess, sys
        import kernels
        def test_here():
            kernels.double()
        def test_in_a_child():
            subprocess.run([sys.executable, "-c", "from kernels import *; double(BY_HAND)"])
    """
    write(tmp_path / "test_suite.py", suite)
    output = tilewright("check", "-m", "pytest", "-q", cwd=tmp_path, status=1).stdout
    assert "2 passed" in output and "1 error and 0 warnings in 6 kernel calls" in output
    assert "first in test_suite.py::test_in_a_child" in output


def test_check_keeps_the_programs_failure_and_refuses_to_pass_on_nothing(tmp_path):
    tilewright(
        "check", write(tmp_path / "s.py", SCRIPT + "double(); raise SystemExit(7)"), status=7
    )
    assert "called no kernel" in tilewright("check", "-c", "pass", status=1).stderr
    assert "'cpu' is not" in tilewright("check", "-c", "pass", "--chip", "cpu", status=2).stderr


def test_under_check_the_autotuner_takes_the_best_estimate_that_fits(tmp_path):
    script = """
        import numpy as np
        import tilewright as tw
        import tilewright.language as T

        @tw.autotune(configs={"size": [256, 4096, 65536, 32768]}, warmup=0, rep=0)
        @tw.jit(out_idx=-1, target="interpreter")
        def copier(size):
            @T.prim_func
            def main(X: T.Tensor(196608), Y: T.Tensor(196608)):
                with T.Kernel(196608 // size, is_npu=True) as (cid, _):
                    x = T.alloc_ub(size, "float32")
                    T.copy(X[cid * size], x)
                    T.copy(x, Y[cid * size])
            return main

        copier()(np.ones(196608, "float32"))
        print(copier().get_tuner_result()["config"])
    """
    assert "{'size': 4096}" in tilewright("check", write(tmp_path / "s.py", script)).stdout


def test_profile_names_the_busiest_pipe_and_writes_spans_that_never_overlap(tmp_path):
    trace = tmp_path / "trace.json"
    output = tilewright("profile", ROOT / "examples/mixed_kernel.py", "--trace", trace).stdout
    assert "the busiest pipe is Cube FIX" in output and "estimate" in output
    events = json.loads(trace.read_text())["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    lanes = {
        name: [e for e in events if e["ph"] == "X" and e["tid"] == tid]
        for tid, name in names.items()
    }
    assert len(lanes["Cube M"]) == len(lanes["Vector 1 MTE3"]) == 6
    for spans in lanes.values():
        assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-9 for a, b in itertools.pairwise(spans))
    # The Vector cores fetch each product only once the Cube has stored it.
    fetches = [span for span in lanes["Vector 0 MTE2"] if span["name"] == "Workspace to y"]
    for store, fetch in zip(lanes["Cube FIX"], fetches, strict=True):
        assert store["ts"] + store["dur"] <= fetch["ts"] + 1e-9


def test_the_model_keeps_to_the_timings_that_it_is_fitted_to_and_orders_the_held_out_pairs():
    model = runpy.run_path(str(ROOT / "benchmarks/cycle_model.py"))
    for name, published, estimate in model["calibration"]():
        assert estimate == pytest.approx(published, rel=0.12 if "matmul" in name else 0.03), name
    rows = list(model["pairs"]())
    assert all(slow[2] > fast[2] for slow, fast in zip(rows[::2], rows[1::2], strict=True))


def test_a_profile_counts_the_bytes_and_shows_what_double_buffering_hides():
    x, w = np.empty((4096, 1024), "float16"), np.empty(1024, "float16")
    program = samples.swiglu(4096, 1024, "float16", 16).program
    result = tw.profile(tw.compile(program, out_idx=-1), x, x)
    assert (result.loaded_bytes, result.stored_bytes) == (2 * x.nbytes, x.nbytes)

    @T.prim_func
    def main(X: T.Tensor(x.shape, "float16"), W: T.Tensor(1024, "float16")):
        for i in T.serial(256):
            tile = T.alloc_ub((16, 1024), "float16")
            T.copy(X[i * 16, 0], tile)
            T.vtanh(tile, tile)

    overlapped, serial = (
        tw.profile(tw.compile(main, pass_configs=p), x, w) for p in ({}, SINGLE_BUFFERS)
    )
    busy = [pipe.microseconds for pipe in serial.pipes]
    assert serial.microseconds >= sum(busy)
    assert overlapped.microseconds == pytest.approx(max(busy), rel=0.02)


def test_the_carver_and_the_timeline_agree_on_products():
    a = np.empty((2048, 2048), "float16")
    for hint in carver.MatmulTemplate(2048, 2048, 2048, trans_B=False).recommend_hints(60)[::12]:
        kernel = samples.matmul(2048, 2048, 2048, "float16", *hint.block, *hint.rstep)
        assert hint.estimated_us == pytest.approx(tw.profile(kernel, a, a).microseconds, rel=0.1)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_verify_allows_for_another_order_of_sums(rng, dtype):
    tw.verify(samples.attention(1, 70, 32, dtype, 32, 32), *sample(rng, (3, 1, 70, 32), dtype))
    assert (
        tw.verify(
            samples.matmul(33, 40, 3000, dtype),
            sample(rng, (33, 3000), dtype),
            sample(rng, (3000, 40), dtype),
        )
        is None
    )


def test_verify_allows_for_the_order_of_a_bare_reduction(rng):
    @T.prim_func
    def main(X: T.Tensor((4, 5000)), Y: T.Tensor((4, 1))):
        T.reduce_sum(X, Y, dim=1)

    assert tw.verify(tw.compile(main, out_idx=-1), sample(rng, (4, 5000))) is None


def test_verify_allows_for_an_exponential_that_magnifies_the_rounding_of_a_sum(rng):
    @T.prim_func
    def main(A: T.Tensor((16, 128)), B: T.Tensor((128, 64)), Y: T.Tensor((16, 64))):
        sums = T.alloc_fragment((16, 64), "float32")
        T.gemm(A, B, sums, initC=True)
        T.vexp(sums, Y)

    kernel = tw.compile(main, out_idx=-1)
    # Each sum is near 80, and its equal terms all round the same way.
    a = rng.uniform(0.78, 0.8, (16, 1)).astype("float32").repeat(128, axis=1)
    b = rng.uniform(0.78, 0.8, (1, 64)).astype("float32").repeat(128, axis=0)
    assert tw.verify(kernel, a, b) is None
    with blames("T.vexp", "Y differs", tw.KernelError):
        tw.verify(kernel, a, b, tolerance=2**-14)


def test_verify_names_the_first_output_that_differs_and_changes_no_argument(rng):
    @T.prim_func
    def main(X: T.Tensor((8, 999)), Same: T.Tensor((8, 999)), Sums: T.Tensor((8, 999))):
        x = T.alloc_ub((8, 999), "float32")
        T.copy(X, x)
        T.copy(x, Same)
        T.vexp(x, Sums)

    kernel = tw.compile(main)
    arguments = [sample(rng, (8, 999)), *inputs_of(kernel)[1:]]
    before = [argument.copy() for argument in arguments]
    tw.verify(kernel, *arguments)
    # The CPU's exp is within two units in the last place, but is not the interpreter's.
    with blames("T.vexp", r"Sums differs in \d+ of 7992 elements; at \[", tw.KernelError):
        tw.verify(kernel, *arguments, tolerance=0)
    assert all(map(np.array_equal, arguments, before))


def test_tune_ranks_a_chips_kernels_by_estimates_and_stores_nothing(tmp_path):
    flags = [
        "--chip=910b",
        "--kernels=00_basic_matmul_fp16xRowMajor_fp16xRowMajor_fp16xRowMajor_128x",
    ]
    flags += ["--m=512", "--n=1536", "--k=512", "--output=ranks.csv"]
    output = tilewright("tune", *flags, cwd=tmp_path, TILEWRIGHT_CACHE_DIR=str(tmp_path)).stdout
    with (tmp_path / "ranks.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["status"] for row in rows} == {"estimated"} and "estimated us" in output
    best = min(rows, key=lambda row: float(row["task_duration(us)"]))
    # These tiles alone give each of the 24 cores one block.
    assert "_128x256x" in best["description"] and best["description"] in output
    assert [path.name for path in tmp_path.iterdir()] == ["ranks.csv"]
    assert "too large" in tilewright("tune", "--chip=a3", "--m=4000000000", status=1).stderr
