import pytest

from support import python, write

SCRIPT = """
    import sys
    import numpy as np
    import tilelang
    import tilelang.language as T

    @tilelang.jit(out_idx=[-1], target="npuir")
    def scaled(n):
        @T.prim_func
        def scale(A: T.Tensor((4,), "int32"), B: T.Tensor((4,), "int32")):
            with T.Kernel(1, is_npu=True):
                T.vmul(A, n, B)
        return scale

    if __name__ == "__main__":
        tilelang.cache.clear_cache()
        print(scaled(3)(np.arange(4, dtype="int32")).tolist(), sys.argv[1:], "torch" in sys.modules)
"""


def tilewright(*arguments, **options):
    return python("-m", "tilewright", *arguments, **options)


@pytest.mark.parametrize("program", [["script.py"], ["-m", "script"]])
def test_run_passes_on_the_arguments_and_leaves_torch_unloaded(tmp_path, program):
    write(tmp_path / "script.py", SCRIPT)
    result = tilewright("run", *program, "--help", "-o", "x", cwd=tmp_path)
    assert result.stdout == "[0, 3, 6, 9] ['--help', '-o', 'x'] False\n"


def test_run_passes_on_the_exit_status_and_shows_only_the_programs_frames(tmp_path):
    tilewright("run", "-c", "raise SystemExit(7)", status=7)
    assert "no such file" in tilewright("run", "absent.py", cwd=tmp_path, status=1).stderr
    script = write(tmp_path / "bad.py", SCRIPT.replace("T.vmul", "T.vmull"))
    errors = tilewright("run", script, status=1).stderr
    assert f"CompileError: {script}:12: " in errors
    assert "runpy" not in errors


def test_children_inherit_the_stand_ins_and_their_own_sitecustomize(tmp_path):
    script = write(tmp_path / "script.py", SCRIPT)
    write(tmp_path / "sitecustomize.py", "print('site')")
    code = f"""if True:
        import os, subprocess, sys
        os.environ["PYTHONPATH"] += os.pathsep + {str(tmp_path)!r}
        subprocess.run([sys.executable, {str(script)!r}], check=True)
    """
    assert tilewright("run", "-c", code).stdout == "site\n[0, 3, 6, 9] [] False\n"


def test_a_real_tilelang_is_hidden_only_under_run(tmp_path):
    write(tmp_path / "tilelang.py", "jit = 'real'")
    code = "import tilewright, tilelang; print(tilelang.jit == 'real')"
    assert python("-c", code, cwd=tmp_path).stdout == "True\n"
    assert tilewright("run", "-c", code, cwd=tmp_path).stdout == "False\n"


def test_the_host_surface_of_tilelang_exists():
    code = """if True:
        import tilelang as tl
        import tilewright.language
        from tilelang import language as T, tvm
        from tilelang.utils import NPUUtils

        T.float16 = "float16"
        assert callable(tilewright.language.float16)
        assert (tl.cdiv(9, 4), tl.math.next_power_of_2(9)) == (3, 16)
        assert NPUUtils.get().get_aicore_num() > 0
        tl.set_log_level("WARNING")

        @T.prim_func
        def named(A: T.Tensor(4, T.float16)):
            T.clear(A)

        tl.compile(named, pass_configs={tl.PassConfigKey.NPUIR_ENABLE_AUTO_MULTI_BUFFER: False})
        print(tl.engine.lower(named, target="npuir"))
    """
    assert "named" in tilewright("run", "-c", code).stdout


def test_only_run_takes_a_tensor_of_the_same_size_and_another_rank(tmp_path):
    script = write(
        tmp_path / "ranks.py",
        """
        import numpy as np
        import tilewright as tw
        import tilewright.language as T

        N = T.symbolic("N")

        @T.prim_func
        def sums(A: T.Tensor((N, 2), "int64"), Out: T.Tensor(N, "int64")):
            T.reduce_sum(A, Out)

        a = np.arange(12).reshape(3, 2, 2)
        for given in a, a[::-1], np.arange(5):
            try:
                print(tw.compile(sums, out_idx=1, target="interpreter")(given).tolist())
            except ValueError:
                print("refused")
        """,
    )
    assert python(script).stdout == "refused\n" * 3
    result = tilewright("run", script)
    assert result.stdout == "[1, 5, 9, 13, 17, 21]\nrefused\nrefused\n"
    assert "'A' has 3 dimensions" in result.stderr


def test_the_npu_device_copies_as_hardware_does(tmp_path):
    pytest.importorskip("torch")
    code = """if True:
        import threading
        import torch

        host = torch.zeros(3)
        moves = [host.npu(), host.to("npu"), host.to(device="npu:1"), host.to(torch.device("npu"))]
        for tensor in moves:
            tensor += 1
            back = tensor.cpu()
            back += 1
            assert (host.sum(), tensor.sum(), back.sum()) == (0, 3, 6)
            assert tensor.is_npu and not back.is_npu and not host.is_npu
            assert tensor.npu() is tensor

        made = torch.ones(2, 2, device="npu")
        assert made[0].npu().data_ptr() == made.data_ptr()
        assert made.to(torch.float16).is_npu and (host + made[0, 0]).is_npu
        assert torch.equal(made @ made.half(), made * 2)
        assert torch.matmul(made.half(), made).dtype == torch.float16
        assert torch.device("npu", 3).index == 3
        assert torch.nn.Linear(2, 2).to("npu").npu()(made).shape == (2, 2)
        torch.save(host, "host.pt")
        assert torch.load("host.pt", map_location=torch.device("npu")).shape == (3,)

        thread = threading.Thread(target=lambda: moves.append(torch.ones(1, device="npu")))
        thread.start()
        thread.join()
        assert len(moves) == 5

        import torch_npu
        torch_npu.npu.set_device(15)
        assert torch.npu.current_device() == 15 and torch.npu.is_available()
        torch.npu.synchronize()

        import tilelang
        import tilelang.language as T

        @T.prim_func
        def main(Out: T.Tensor(2)):
            T.fill(Out, 5)

        out = tilelang.compile(main, out_idx=0, target="interpreter")()
        assert torch.equal(out.cpu(), torch.full((2,), 5.0))
        torch.set_default_device("npu")
        assert torch.ones(2).sum() == 2
    """
    tilewright("run", "-c", code, cwd=tmp_path)


@pytest.mark.parametrize(
    ("target", "suffix"), [("cpu", "cpp"), ("cuda", "cu"), ("interpreter", "tile")]
)
def test_emit_writes_each_distinct_kernel_once(tmp_path, target, suffix):
    again = "        scaled(4), tilelang.compile(scaled(3).program, out_idx=1)\n"
    write(tmp_path / "script.py", SCRIPT + again)
    tilewright("emit", "script.py", "--target", target, "-o", "out", cwd=tmp_path)
    files = sorted((tmp_path / "out").iterdir())
    assert [file.name for file in files] == [f"000_scale.{suffix}", f"001_scale.{suffix}"]
    assert files[0].read_text() != files[1].read_text()


def test_doctor_runs_a_kernel_and_says_what_is_missing(tmp_path):
    found = tilewright("doctor", COLUMNS="200").stdout
    assert found.count("gave the right result") == 2
    assert "CUDA device 0" in found
    no_driver = tilewright("doctor", COLUMNS="200", TILEWRIGHT_CUDA_DRIVER=str(tmp_path / "absent"))
    assert "the CUDA driver was not found" in no_driver.stdout
    missing = tilewright("doctor", status=1, COLUMNS="500", CXX=str(tmp_path / "absent")).stdout
    assert "failed" in missing
    assert "install" in missing.lower()


RESHAPE = """
    import numpy as np
    import tilelang
    import tilelang.language as T

    @T.prim_func
    def main(A: T.Tensor((6,), "int32"), B: T.Tensor((2, 3), "int32"), C: T.Tensor((6,), "int32")):
        with T.Kernel(1, is_npu=True):
            flat = T.alloc_ub((6,), "int32")
            matrix = T.alloc_ub((2, 3), "int32")
            T.reshape(flat, matrix)
            T.copy(A, flat)
            for i in T.Parallel(2):
                matrix[i, 1] = matrix[i, 1] + 10
            T.copy(matrix, B)
            T.copy(flat, C)

    for target in ("cpu", "interpreter"):
        kernel = tilelang.compile(main, [1, 2], target)
        print(*(result.ravel() for result in kernel(np.arange(6, dtype="int32"))))
"""


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("Expert", "[ 0 11  2  3 14  5] [ 0 11  2  3 14  5]"),
        ("Dev", "[ 0 10  0  0 10  0] [0 1 2 3 4 5]"),
    ],
)
def test_reshape_aliases_in_expert_mode_only(tmp_path, monkeypatch, mode, expected):
    monkeypatch.setenv("TILELANG_ASCEND_MODE", mode)
    script = write(tmp_path / "reshape.py", RESHAPE)
    assert tilewright("run", script).stdout.splitlines() == [expected] * 2
