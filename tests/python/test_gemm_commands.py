"""`tilewright kernels`, `tune`, `merge` and `generate`, as a user runs them."""

import csv
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support import python, write

pytestmark = pytest.mark.any_isa

KINDS = [
    "00_basic_matmul",
    "02_grouped_matmul_slice_m",
    "06_optimized_matmul_padding_a_only",
    "06_optimized_matmul_padding_ab",
    "06_optimized_matmul_padding_b_only",
    "06_optimized_matmul_without_padding",
    "08_grouped_matmul",
    "12_quant_matmul",
    "27_matmul_gelu",
    "43_ascend950_basic_matmul",
]
COLUMNS = "case_id,task_duration(us),device_id,operation,description,m,n,k,A,B,C,"
FP32 = ["--A=fp32:row", "--B=fp32:row", "--C=fp32:row"]


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A store of its own, beside the kernels that all tests share."""
    shared = Path(os.environ["TILEWRIGHT_CACHE_DIR"], "kernels")
    shared.mkdir(mode=0o700, exist_ok=True)
    (tmp_path / "cache").mkdir(mode=0o700)
    (tmp_path / "cache/kernels").symlink_to(shared)
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TILEWRIGHT_CUDA_DRIVER", str(tmp_path / "no driver"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def tilewright(*arguments, **options):
    return python("-m", "tilewright", *arguments, **options)


def names(*flags):
    return tilewright("kernels", *flags).stdout.split()


def rows(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def stored(home, field):
    lines = (home / "cache/winners.txt").read_text().splitlines()
    return [line.partition(": ")[2] for line in lines if line.startswith(f"{field}: ")]


def store(path, problem, machine, winner):
    fields = f"problem: {problem}\ncontent: gemm\nmachine: {machine}\nwinner: {winner}\n"
    rest = "median_ms: 1\nspread: 0\nsamples: 3\ndate: 2027-01-01T00:00:00Z\n"
    return write(path, f"tilewright winners, format 1\n\n{fields}{rest}\nend\n")


@pytest.mark.parametrize("chip", ["cpu", "910b"])
def test_the_manifest_has_every_kind(chip):
    assert set(KINDS) <= set(names("--summary", "--chip", chip))


def test_the_default_ascend_space_of_the_basic_kind_is_whole():
    found = names("--chip=910b", "--kernels=00_basic_matmul", "--A=fp16:row", "--B=fp16:row")
    assert len(set(found)) == 7 * 9 * 9 * 3
    operands = "fp16xRowMajor_fp16xRowMajor_fp16xRowMajor"
    assert f"catlass_gemm_00_basic_matmul_{operands}_128x256x256_128x256x64_swizzle3x0" in found


def test_c_may_describe_the_sums_of_a_kernel_with_an_epilogue():
    found = names("--kernels=12_quant,27_matmul", "--C=int32:row")
    assert found and all("12_quant_matmul_int8" in name for name in found)


def test_tune_writes_catlass_columns_and_stores_a_winner_for_each_size(home):
    flags = [
        "--kernels=00_basic_matmul",
        *FP32,
        "--device=0",
        "--output=results/run",
        "--budget=99",
    ]
    # Few tiles keep it short, and they share one program.
    flags[0] = "--kernels=" + ",".join(names(*flags[:4])[0:6:2])
    result = tilewright("tune", "--m=150,151", "--n=70", "--k=67", *flags)
    assert "Top 10:" in result.stdout
    assert "the CPU stands in" in result.stderr
    table = rows("results/run.csv")
    assert ",".join(table[0]).startswith(COLUMNS)
    assert [row["case_id"] for row in table] == list("123456")
    assert [row["m"] for row in table] == ["150"] * 3 + ["151"] * 3
    for row in table:
        assert (row["status"], row["A"], row["device_id"]) == ("verified", "fp32:row", "0")
        microseconds = 2 * int(row["m"]) * 70 * 67 / float(row["gflops"]) / 1e3
        assert float(row["task_duration(us)"]) == pytest.approx(microseconds, rel=0.05)
    assert [problem.split(", ")[3] for problem in stored(home, "problem")] == ["m=150", "m=151"]


def test_a_spent_budget_leaves_rows_of_zero(home):
    tilewright(
        "tune",
        "--m=25",
        "--n=70",
        "--k=9",
        *FP32,
        "--group_count=4",
        "--budget=0.001",
        "--output=run.csv",
    )
    table = rows("run.csv")
    assert {row["group_count"] for row in table} == {"4"}
    assert [row["status"] for row in table] == ["verified"] + ["untried"] * (len(table) - 1)
    assert table[-1]["task_duration(us)"] == "0.000"


def test_tune_takes_the_products_that_a_script_calls(home):
    source = """
        import sys
        import numpy as np
        from tilewright import ops

        print(sys.argv[1:])
        for _ in range(3):
            ops.matmul(np.ones((2, 3, 9), "f"), ops.pack(np.ones((9, 70), "f")))
    """
    result = tilewright(
        "tune", write(home / "model.py", source), "--budget=0.001", "--", "--m", "x"
    )
    assert "['--m', 'x']" in result.stdout
    assert stored(home, "problem") == [
        "matmul(a=fp32:row, b=fp32:packed, out=fp32, m=6, n=70, k=9, count=1)"
    ]


def test_ctrl_c_ends_a_run_and_the_next_one_resumes(home):
    flags = ["tune", "--m=150", "--n=70", "--k=67", "--kernels=00_basic", *FP32]
    command = [sys.executable, "-m", "tilewright", *flags]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as child:
        while sum(path.read_text().count("\n") for path in home.glob("cache/tuning/*")) < 2:
            assert child.poll() is None
            time.sleep(0.002)
        child.send_signal(signal.SIGINT)
        assert b"interrupted" in child.stderr.read()
    assert child.returncode == 130
    assert "before the interruption" in tilewright(*flags, "--budget=0.001").stdout


def test_a_damaged_store_is_reported_and_set_aside_by_a_product(home):
    write(home / "cache/winners.txt", "tilewright winners, format 1\n\nproblem: matm")
    code = "assert tilewright.ops.matmul(ones((5, 9), 'f'), ones((9, 70), 'f')).min() == 9"
    result = python("-c", f"import tilewright; from numpy import ones; {code}")
    assert "set aside as winners.txt.damaged-1" in result.stderr


def test_a_store_of_a_later_format_is_left_alone_and_tune_says_so(home):
    later = write(home / "cache/winners.txt", "tilewright winners, format 2\n")
    result = tilewright("tune", "--m=5", "--n=70", "--k=9", *FP32, "--budget=0.001")
    assert "could not be stored" in result.stdout
    assert "upgrade Tilewright" in result.stderr
    assert later.read_text() == "tilewright winners, format 2\n"


def test_merge_takes_in_another_machine_once(home):
    other = store(home / "other.txt", "matmul(M=1)", "another CPU", "block=1")
    assert "1 new or newer" in tilewright("merge", other).stdout
    assert "0 new or newer" in tilewright("merge", other).stdout
    assert stored(home, "machine") == ["another CPU"]


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("kernels --kernels=nothing", 1, "no kernel for cpu matches --kernels=nothing"),
        ("kernels --chip=z80", 1, "unknown architecture"),
        ("tune --kernels=a*b", 1, "only letters, digits and underscores"),
        ("tune --A=fp17:row", 1, "'fp17' is not a dtype"),
        ("tune --B=fp16:zZ", 1, "no kernel"),
        ("tune --m=0", 1, "--m must be from 1"),
        ("tune --m=4,096", 2, "is unclear"),
        ("tune --m=3000000 --n=3000000", 1, "half of the machine's memory"),
        ("tune --group_count=65536", 1, "from 1 to 65535"),
        ("tune --m=4096 --n=4096 --kernels=split_k_matmul", 1, "no kernel ran"),
        ("tune --budget=nan", 2, "positive number"),
        ("tune --devise=0", 2, "unrecognized arguments"),
        ("tune -c pass", 1, "ran no product"),
        ("tune -c 1/0", 1, "nothing was tuned"),
        ("merge missing.txt", 1, "cannot merge missing.txt"),
        ("generate -o out", 1, "no winners are stored"),
        ("generate -o out --chip=910b", 1, "for this CPU only"),
        ("generate -o out --all", 1, "a library may have 10000"),
    ],
)
def test_a_command_that_cannot_work_says_why(command, status, message, home):
    assert message in tilewright(*command.split(), status=status).stderr


def test_other_files_are_not_overwritten(home):
    kept = write(home / "CMakeLists.txt", "project(mine)")
    (home / "run.csv").symlink_to(kept)
    assert "symbolic link" in tilewright("tune", "--output=run", status=1).stderr
    assert "another project" in tilewright("generate", "--kernels=00", "-o.", status=1).stderr
    assert kept.read_text() == "project(mine)"


def test_a_generated_library_builds_and_runs_with_nothing_else(home):
    [repacking, *_] = names("--kernels=padding_b_only", *FP32)
    winner = names("--kernels=00_basic_matmul", *FP32)[-1]
    [grouped, *_] = names("--kernels=02_grouped", "--A=fp32:row", "--B=fp32:packed")
    machine = python("-c", "from tilewright import _core; print(_core.machine_of(-1))").stdout
    problem = "matmul(a=fp32:row, b=fp32:row, out=fp32, m=67, n=131, k=259, count=1)"
    store(home / "cache/winners.txt", problem, machine.strip(), winner)

    result = tilewright("generate", f"--kernels={repacking},{winner},{grouped}", "-o", "gemm")
    assert "kernels: 3" in result.stdout
    shutil.copy(Path(__file__).with_name("generated_library_user.cpp"), "main.cpp")
    project = """
        cmake_minimum_required(VERSION 3.16)
        project(user CXX)
        add_subdirectory(gemm)
        add_executable(user main.cpp)
        target_link_libraries(user tilewright_gemm::tilewright_gemm)
    """
    write(home / "CMakeLists.txt", project)
    cmake = shutil.which("cmake", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    subprocess.run([cmake, "-B", "build"], check=True)
    subprocess.run([cmake, "--build", "build", "--parallel", "2"], check=True)
    shutil.rmtree("gemm")
    run = subprocess.run(["build/user"], env={}, capture_output=True, text=True)
    assert (run.returncode, run.stdout.split()) == (0, [winner]), run.stderr
