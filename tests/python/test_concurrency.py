from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import tilewright as tw
import tilewright.language as T
from support import add_program, assert_equal, python, sample, write

HERE = Path(__file__).parent

SPLIT_K = """
    import hashlib, os
    import numpy as np
    import tilewright as tw
    import tilewright.language as T

    @T.prim_func
    def main(A: T.Tensor((512, 1024)), Parts: T.Tensor((4, 512, 64)), Out: T.Tensor((512, 1))):
        with T.Kernel(8, 4) as (row, part):
            total = T.alloc_fragment((64, 64), "float32")
            depth = slice(part * 256, part * 256 + 256)
            T.gemm(A[row * 64 : row * 64 + 64, depth], A[0:64, depth], total, b_transpose=True)
            T.copy(total, Parts[part, row * 64, 0])
        with T.Kernel(512) as row:
            T.reduce(Parts[:, row, :], Out[row, 0], [0, 2], "sum")

    kernel = tw.compile(main, out_idx=[1, 2], target="cpu")
    a = np.random.default_rng(0).standard_normal((512, 1024), "float32")

    def digest():
        out = kernel(a)[1]
        exact = a.astype("float64").dot(a[:64].sum(0, "float64"))
        np.testing.assert_allclose(out[:, 0], exact, atol=2e-3, rtol=0)
        return hashlib.sha256(out).hexdigest()
"""


def test_results_do_not_depend_on_the_thread_count(tmp_path):
    script = write(tmp_path / "split.py", SPLIT_K + "    print(digest())")
    assert len({python(script, OMP_NUM_THREADS=n).stdout for n in "125"}) == 1


def test_a_kernel_runs_after_fork(tmp_path):
    forks = """
    before = digest()
    if os.fork() == 0:
        os._exit(0 if digest() == before else 1)
    print(os.wait()[1], digest() == before)
    """
    script = write(tmp_path / "fork.py", SPLIT_K + forks)
    assert python(script, OMP_NUM_THREADS="2").stdout == "0 True\n"


def test_threads_share_a_kernel_from_its_first_call(target, rng):
    kernel = tw.compile(add_program(), out_idx=2, target=target)
    inputs = [sample(rng, (n * 9, 130)) for n in range(32)]
    with ThreadPoolExecutor(8) as pool:
        for a, out in zip(inputs, pool.map(kernel, inputs, inputs), strict=True):
            assert_equal(out, a + a)


def test_processes_that_compile_at_once_leave_one_entry_for_all_sizes(tmp_path):
    def run(rows):
        code = f"""if True:
            import numpy as np, tilewright as tw, support
            a = np.ones(({rows}, 40), "float32")
            assert (tw.compile(support.add_program(), out_idx=2)(a, a) == 2).all()
        """
        python("-c", code, cwd=HERE, TILEWRIGHT_CACHE_DIR=str(tmp_path))

    with ThreadPoolExecutor() as pool:
        list(pool.map(run, [3, 50, 77]))
    [entry] = tmp_path.rglob("*.so")
    entry.write_bytes(entry.read_bytes()[:3000])
    run(9)


def test_kernels_that_share_a_name_stay_apart():
    def constant(value):
        @T.prim_func
        def main(Out: T.Tensor(1, "int32")):
            Out[0] = value

        return tw.compile(main, out_idx=0, target="cpu")

    assert_equal(np.concatenate([constant(n)() for n in (1, 2, 1)]), [1, 2, 1])


def test_a_process_exits_cleanly_while_a_daemon_thread_calls_a_kernel():
    code = """if True:
        import threading
        import numpy as np, tilewright as tw, support

        kernel = tw.compile(support.add_program(), out_idx=2)
        a, running = np.ones((300, 300), "float32"), threading.Event()

        def call_forever():
            while True:
                kernel(a, a)
                running.set()

        threading.Thread(target=call_forever, daemon=True).start()
        running.wait()
    """
    assert python("-c", code, cwd=HERE).stderr == ""
