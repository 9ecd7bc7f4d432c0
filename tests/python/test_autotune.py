import functools
import os
import signal
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as T
from support import assert_equal, python, sample, write
from tilewright import autotune_progress

pytestmark = pytest.mark.filterwarnings("error::tilewright.TuningWarning")
autotune = functools.partial(tw.autotune, warmup=0, rep=1)
N = 1025
X = sample(np.random.default_rng(1), N)


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path))
    return tmp_path / "winners.txt"


def scale_program(n, block, factor=2.0, dtype="float32"):
    """Y = factor * X, but for the tail that `block` leaves."""
    assert block > 0, "the block must be positive"

    @T.prim_func
    def scale(X: T.Tensor(n, dtype), Y: T.Tensor(n, dtype)):
        with T.Kernel(n // block, is_npu=True) as (i, _):
            tile = T.alloc_ub(block, dtype)
            T.copy(X[i * block], tile)
            T.vmul(tile, factor, tile)
            T.copy(tile, Y[i * block])

    return scale


def tuned(blocks, out_idx=-1, target="interpreter", **options):
    configs = [block if isinstance(block, dict) else {"block": block} for block in blocks]
    factory = tw.jit(scale_program, out_idx=out_idx, target=target)
    return autotune(configs=configs, **options)(factory)


def double(x):
    return 2 * x


def statuses(kernel):
    failed = [trial["status"] == "failed" for trial in kernel.get_tuner_result()["trials"]]
    return "".join("x" if bad else "." for bad in failed)


def test_returns_a_correct_kernel_and_tunes_once(target):
    factory = tuned([25, 41], target=target, ref_prog=double)
    kernel = factory(N)
    assert_equal(kernel(X), 2 * X)
    result = kernel.get_tuner_result()
    assert result["config"] in [{"block": 25}, {"block": 41}]
    assert result["latency"] > 0 and result["ref_latency"] > 0 and not result["stored"]
    assert factory(N).get_tuner_result() is result


def test_skips_failing_configs_and_gives_their_reasons():
    with pytest.warns(tw.TuningWarning, match="skipped 2 of 3") as caught:
        kernel = tuned([0, {"block": 25, "factor": 3.0}, 41], ref_prog=double)(N)
    assert caught[0].filename == __file__
    unbuilt, wrong, _ = kernel.get_tuner_result()["trials"]
    assert "the block must be positive" in unbuilt["reason"]
    assert "'Y' differs" in wrong["reason"] and wrong["latency"] is None


def test_lists_the_reasons_if_no_config_survives(store):
    with pytest.raises(RuntimeError, match=r"(?s)block=0: Assert.*block=512: 1 .*\[1024\]"):
        tuned([0, 512], ref_prog=double)(N)
    assert not store.exists()


@pytest.mark.parametrize("ratio", [None, 0.5])
@pytest.mark.parametrize("out_idx", [-1, None])
def test_rejects_an_unwritten_tail_even_below_the_tolerance(target, out_idx, ratio):
    arguments = [X / 1e6] if out_idx else [X / 1e6, np.zeros_like(X)]
    options = {"supply_prog": lambda _: arguments, "max_mismatched_ratio": ratio}
    with pytest.warns(tw.TuningWarning, match="never written"):
        kernel = tuned([512, 25], out_idx, target, ref_prog=lambda x, y=None: 2 * x, **options)(N)
    assert statuses(kernel) == "x."


def test_accepts_a_zero_that_the_kernel_computes():
    assert statuses(tuned([{"block": 25, "factor": 0.0}], ref_prog=lambda x: x / 1e6)(N)) == "."


def test_accepts_a_zero_that_atomic_sums_cancel_to(target):
    @tw.jit(out_idx=-1, target=target)
    def cancel(block):
        @T.prim_func
        def total(Parts: T.Tensor((2, 8), "float16"), Sums: T.Tensor(8, "float16")):
            with T.Kernel(2, 8 // block, is_npu=True) as (i, j, _):
                tile = T.alloc_ub(block, "float16")
                T.copy(Parts[i, j * block], tile)
                T.atomic_add(Sums[j * block], tile, [block])

        return total

    parts = np.array([[0.5] * 8, [-0.5] * 8], "float16")
    options = {"ref_prog": lambda _: np.full(8, 1e-4), "supply_prog": lambda _: [parts]}
    assert statuses(autotune(configs={"block": [4, 8]}, **options)(cancel)()) == ".."


def test_tolerates_a_wide_miss_only_on_request():
    def reference(x):
        y = 2 * x
        y[7] += 1
        return y

    with pytest.raises(tw.TuningError, match=r"1 of 1025 elements; at \[7\]"):
        tuned([25], ref_prog=reference)(N)
    assert statuses(tuned([25], ref_prog=reference, max_mismatched_ratio=0.01)(N)) == "."
    assert statuses(tuned([25], ref_prog=reference, skip_check=True)(N)) == "."


@pytest.mark.parametrize("dtype", ["bfloat16", "int32"])
def test_without_a_reference_rejects_even_a_majority_that_leaves_cells_out(dtype):
    with pytest.warns(tw.TuningWarning, match="never written"):
        kernel = tuned([600, 300, 25, 100])(N, factor=2, dtype=dtype)
    assert statuses(kernel) == "xx.x"


@pytest.mark.parametrize("blocks", [[25, 41], [600, 41]])
def test_without_a_reference_refuses_to_choose_between_different_results(blocks):
    with pytest.raises(tw.TuningError, match="no reference"):
        tuned([*blocks, {"block": 5, "factor": 3.0}])(N)


def test_warns_of_a_winner_that_nothing_was_compared_with():
    for _ in "searched", "stored":
        with pytest.warns(tw.TuningWarning, match="unchecked"):
            tuned([25, 41], supply_prog=lambda params, config: [X * config["block"]])(N)


def test_gives_every_call_the_same_inputs_when_the_kernel_writes_them(target):
    @tw.jit(target=target)
    def count(block):
        @T.prim_func
        def bump(Counts: T.Tensor(4, "int32"), Seen: T.Tensor(1, "int32")):
            with T.Kernel(4 // block, is_npu=True) as (i, _):
                for j in T.serial(block):
                    # Out of range, unless the count starts from zero.
                    Counts[i * block + j] = Seen[Counts[i * block + j]] + 1

        return bump

    def reference(counts, seen):
        counts += seen + 1
        seen *= 0

    counts, seen = np.zeros(8, "int32"), np.array([5], "int32")
    options = {"ref_prog": reference, "supply_prog": lambda _: [counts[::2], seen]}
    assert statuses(autotune(configs={"block": [1, 2, 4]}, **options)(count)()) == "..."
    assert not counts.any() and seen[0] == 5


def test_supplies_inputs_once_unless_they_depend_on_the_config():
    seen = []

    def shared(params):
        seen.append([(p.name, p.shape, p.dtype) for p in params])
        return [X]

    def separate(params, config):
        seen.append(config["block"])
        return [X + config["block"]]

    tuned([25, 41], ref_prog=double, supply_prog=shared)(N)
    assert seen == [[("X", (N,), "float32")]]
    assert statuses(tuned([5, 41], ref_prog=double, supply_prog=separate)(N)) == ".."
    assert seen[1:3] == [5, 41]


def test_lets_a_manual_check_judge():
    def check(outputs, expected):
        return bool((outputs[0] == 2 * expected[0]).all())

    with pytest.warns(tw.TuningWarning, match="manual_check_prog returned False"):
        assert statuses(tuned([512, 25], ref_prog=lambda x: x, manual_check_prog=check)(N)) == "x."


def test_tunes_only_the_arguments_that_the_call_leaves_open():
    factory = tuned([{"block": b, "factor": 2.0} for b in (25, 41)], ref_prog=double)
    assert factory(N, 5).get_tuner_result()["config"] == {"factor": 2.0}
    with pytest.raises(ValueError, match="not chosen by autotune"):
        factory(N, 5, factor=3.0).get_tuner_result()


def test_makes_the_configs_from_the_arguments():
    factory = tw.jit(scale_program, out_idx=-1, target="interpreter")
    kernel = autotune(configs=lambda n: [{"block": n // 5}])(factory)(N)
    assert kernel.get_tuner_result()["config"] == {"block": 205}


def test_reuses_a_winner_only_for_the_same_problem(monkeypatch):
    def stored(n=N, blocks=(25, 5), **arguments):
        return tuned(blocks)(n, **arguments).get_tuner_result()["stored"]

    assert [stored(), stored(), stored(blocks=(5, 25))] == [False, True, True]
    assert [stored(n=50), stored(blocks=(25, 41)), stored(dtype="float16")] == [False] * 3
    monkeypatch.setattr(scale_program, "__defaults__", (4.0, "float32"))
    assert not stored()


def test_searches_again_if_the_stored_winner_is_no_longer_right():
    configs = [{"block": 25, "factor": factor} for factor in (2.0, 3.0)]
    for factor in 2.0, 3.0:
        with pytest.warns(tw.TuningWarning, match="skipped 1"):
            kernel = tuned(configs, ref_prog=lambda x, factor=factor: factor * x)(N)
        assert kernel.get_tuner_result()["config"]["factor"] == factor


def test_reports_a_damaged_store_and_merges_another(store):
    tuned([25, 41])(N)
    good = store.rename(store.with_name("good.txt"))
    store.write_bytes(b"\xff\x00 nonsense")
    with pytest.warns(tw.TuningWarning, match="damaged-1"):
        tuned([25, 5])(N)
    assert tw.merge_winners(good) == 1
    assert tuned([25, 41])(N).get_tuner_result()["stored"]


def test_tunes_where_nothing_can_be_written(store, monkeypatch):
    store.touch()
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(store / "below a file"))
    with pytest.warns(tw.TuningWarning, match="cannot keep winners"):
        assert_equal(tuned([25], target="cpu")(N)(X), 2 * X)


def test_ctrl_c_ends_the_search_and_stores_nothing(store):
    checks = []

    def check(outputs, expected):
        checks.append(os.kill(os.getpid(), signal.SIGINT) if len(checks) == 1 else None)

    with pytest.raises(KeyboardInterrupt):
        tuned([5, 25, 41, 205], ref_prog=double, manual_check_prog=check)(N)
    assert len(checks) <= 2 and not store.exists()


def test_a_budget_leaves_later_configs_untried():
    result = tuned([25, 41], ref_prog=double, budget=0)(N).get_tuner_result()
    assert [trial["status"] for trial in result["trials"]] == ["timed", "untried"]


@pytest.mark.parametrize("terminal", [False, True])
def test_shows_progress_only_on_a_terminal(terminal, capsys, monkeypatch):
    monkeypatch.setattr(autotune_progress, "_DELAY_S", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    tuned([25, 41])(N)
    output = capsys.readouterr()
    assert not output.out and ("Tuning scale_program" in output.err) == terminal


@pytest.mark.parametrize(
    ("mistake", "error", "match"),
    [
        (lambda: tuned([]), ValueError, "at least one"),
        (lambda: tuned([25], atol=-1), ValueError, "atol"),
        (lambda: tuned([{"block": 5, "blok": 5}])(N), TypeError, "blok"),
        (lambda: autotune(configs={"block": [5]})(scale_program)(N), TypeError, "above jit"),
        (lambda: tuned([25], supply_prog=lambda _: [X, X])(N), ValueError, "2 arguments"),
        (lambda: tuned([25], ref_prog=lambda x: 1 / 0)(N), ZeroDivisionError, "division"),
        (lambda: tuned([25], ref_prog=lambda x: None)(N), tw.TuningError, "returns 0 tensors"),
        (lambda: tuned([25])(T.symbolic("n")), ValueError, "supply_prog"),
    ],
)
def test_names_a_mistake_in_its_use(mistake, error, match):
    with pytest.raises(error, match=match):
        mistake()


def test_the_example_in_the_docs_runs(tmp_path):
    page = (Path(__file__).parents[2] / "docs/autotuning.md").read_text()
    example = page.partition("```python")[2].partition("```")[0]
    assert "'config': {'block': " in python(write(tmp_path / "example.py", example)).stdout


def test_tilelang_script_tunes_the_carvers_hints_and_a_second_run_reuses_the_winner(tmp_path):
    script = write(
        tmp_path / "script.py",
        """
        import tilelang
        import tilelang.language as T
        from tilelang import carver
        from tilelang.carver.anneal.policy import AnnealTemplate, Annealparam
        from tilelang.utils.npu_arch import AscendArch

        hints = carver.ElementwiseTemplate([100]).with_arch(AscendArch()).recommend_hints(2)

        @tilelang.autotune(configs=[{"size": hint.block[0]} for hint in hints], ref_prog=abs)
        @tilelang.jit(out_idx=[-1], target="npuir")
        def magnitudes(n, size):
            @T.prim_func
            def main(X: T.Tensor(n, "float16"), Y: T.Tensor(n, "float16")):
                with T.Kernel(T.ceildiv(n, size), is_npu=True) as (i, _):
                    tile = T.alloc_ub(size, "float16")
                    T.copy(X[i * size], tile)
                    T.vabs(tile, tile)
                    T.copy(tile, Y[i * size])

            return main

        print(magnitudes(100).get_tuner_result()["stored"])
        """,
    )
    runs = [python("-m", "tilewright", "run", script).stdout for _ in range(2)]
    assert runs == ["False\n", "True\n"]
