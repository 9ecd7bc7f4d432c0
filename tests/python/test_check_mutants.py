"""Breaks correct kernels in every small way, and holds the checker against a simulator.

`pytest -s` prints the counts.
"""

import ast
import collections
import linecache
import re

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as T
from ascend_simulator import simulate

pytestmark = pytest.mark.any_isa

# Each signal has a line of its own, with its pipe, so that mutations can work on lines.
SLOTS = """\
def main(X: T.Tensor((32, 16), "float16"), W: T.Tensor((16, 80), "float16"),
         Work: T.Tensor((3, 2, 16, 16)), Y: T.Tensor((32, 80))):
    with T.Kernel(2, is_npu=True) as (cid, vid):
        with T.Scope("Cube"):
            x = T.alloc_L1((1, 16, 16), "float16")
            w = T.alloc_L1((1, 16, 16), "float16")
            c = T.alloc_L0C((1, 16, 16), "float32")
            T.copy(X[cid * 16 : cid * 16 + 16, :], x[0, :, :])
            for i in T.serial(4):
                T.copy(W[:, i * 16 : i * 16 + 16], w[0, :, :])
                T.gemm(x[0, :, :], w[0, :, :], c[0, :, :], initC=True)
                with T.rs("PIPE_FIX"): T.sync_block_wait(1)
                T.copy(c[0, :, :], Work[cid, i % 2, :, :])
                with T.rs("PIPE_FIX"): T.sync_block_set(0)
            with T.rs("PIPE_FIX"): T.sync_block_wait(1)
            with T.rs("PIPE_FIX"): T.sync_block_wait(1)
        with T.Scope("Vector"):
            y = T.alloc_ub((1, 8, 16), "float32")
            with T.rs("PIPE_MTE2"): T.sync_block_set(1)
            with T.rs("PIPE_MTE2"): T.sync_block_set(1)
            for i in T.serial(4):
                with T.rs("PIPE_MTE2"): T.sync_block_wait(0)
                T.copy(Work[cid, i % 2, vid * 8 : vid * 8 + 8, :], y[0, :, :])
                with T.rs("PIPE_MTE2"): T.sync_block_set(1)
                T.vadd(y[0, :, :], y[0, :, :], y[0, :, :])
                row = cid * 16 + vid * 8
                T.copy(y[0, :, :], Y[row : row + 8, i * 16 : i * 16 + 16])
"""

ROUND_TRIP = """\
def main(X: T.Tensor((32, 16), "float32"), P: T.Tensor((3, 16, 16)), Q: T.Tensor((3, 16, 16)),
         R: T.Tensor((3, 2, 8, 16)), Y: T.Tensor((4, 8, 16))):
    with T.Kernel(2, is_npu=True) as (cid, vid):
        with T.Scope("Cube"):
            p = T.alloc_L1((1, 16, 16), "float32")
            c = T.alloc_L0C((1, 16, 16), "float32")
            with T.rs("PIPE_MTE2"): T.sync_block_wait(0)
            T.copy(P[cid, :, :], p[0, :, :])
            T.gemm(p[0, :, :], p[0, :, :], c[0, :, :], initC=True)
            T.copy(c[0, :, :], Q[cid, :, :])
            with T.rs("PIPE_FIX"): T.sync_block_set(0)
        with T.Scope("Vector"):
            x = T.alloc_ub((3, 8, 16), "float32")
            y = T.alloc_ub((1, 8, 16), "float32")
            T.copy(X[cid * 16 + vid * 8 : cid * 16 + vid * 8 + 8, :], x[0, :, :])
            T.copy(x[0, :, :], P[cid, vid * 8 : vid * 8 + 8, :])
            with T.rs("PIPE_MTE3"): T.sync_block_set(0)
            with T.rs("PIPE_MTE2"): T.sync_block_wait(0)
            T.copy(Q[cid, vid * 8 : vid * 8 + 8, :], x[1, :, :])
            T.copy(x[1, :, :], R[cid, vid, :, :])
            with T.rs("PIPE_MTE3"): T.subblock_barrier(1)
            T.copy(R[cid, 1 - vid, :, :], y[0, :, :])
            T.copy(y[0, :, :], Y[cid * 2 + vid, :, :])
"""

PING_PONG = """\
def main(A: T.Tensor((9, 8, 16)), B: T.Tensor((9, 8, 16)), C: T.Tensor((9, 8, 16))):
    with T.Kernel(2, is_npu=True) as (cid, vid):
        a = T.alloc_ub((3, 8, 16), "float32")
        b = T.alloc_ub((2, 8, 16), "float32")
        c = T.alloc_ub((2, 8, 16), "float32")
        for slot in T.serial(2):
            with T.rs("PIPE_V"): T.set_flag("PIPE_MTE2", slot)
            with T.rs("PIPE_MTE3"): T.set_flag("PIPE_V", slot)
        for i in T.serial(4):
            with T.rs("PIPE_MTE2"): T.wait_flag("PIPE_V", i % 2)
            T.copy(A[cid * 4 + i, :, :], a[i % 2, :, :])
            T.copy(B[cid * 4 + i, :, :], b[i % 2, :, :])
            with T.rs("PIPE_MTE2"): T.set_flag("PIPE_V", i % 2)
            with T.rs("PIPE_V"): T.wait_flag("PIPE_MTE2", i % 2)
            with T.rs("PIPE_V"): T.wait_flag("PIPE_MTE3", i % 2)
            T.vadd(a[i % 2, :, :], b[i % 2, :, :], c[i % 2, :, :])
            with T.rs("PIPE_V"): T.set_flag("PIPE_MTE2", i % 2)
            with T.rs("PIPE_V"): T.set_flag("PIPE_MTE3", i % 2)
            with T.rs("PIPE_MTE3"): T.wait_flag("PIPE_V", i % 2)
            T.copy(c[i % 2, :, :], C[cid * 4 + i, :, :])
            with T.rs("PIPE_MTE3"): T.set_flag("PIPE_V", i % 2)
        for slot in T.serial(2):
            with T.rs("PIPE_MTE2"): T.wait_flag("PIPE_V", slot)
            with T.rs("PIPE_V"): T.wait_flag("PIPE_MTE3", slot)
"""

MANUAL_GEMM = """\
def main(A: T.Tensor((32, 48), "float16"), B: T.Tensor((48, 16), "float16"), C: T.Tensor((32, 16))):
    with T.Kernel(2, is_npu=True) as (cid, vid):
        a = T.alloc_L1((1, 16, 16), "float16")
        b = T.alloc_L1((2, 16, 16), "float16")
        c = T.alloc_L0C((1, 16, 16), "float32")
        with T.rs("PIPE_MTE1"): T.set_flag("PIPE_MTE2", 0)
        for k in T.serial(3):
            with T.rs("PIPE_MTE2"): T.wait_flag("PIPE_MTE1", 0)
            T.copy(A[cid * 16 : cid * 16 + 16, k * 16 : k * 16 + 16], a[0, :, :])
            T.copy(B[k * 16 : k * 16 + 16, :], b[0, :, :])
            with T.rs("PIPE_MTE2"): T.set_flag("PIPE_MTE1", 0)
            with T.rs("PIPE_MTE1"): T.wait_flag("PIPE_MTE2", 0)
            T.gemm(a[0, :, :], b[0, :, :], c[0, :, :], initC=k == 0)
            with T.rs("PIPE_MTE1"): T.set_flag("PIPE_MTE2", 0)
        with T.rs("PIPE_M"): T.set_flag("PIPE_FIX", 0)
        with T.rs("PIPE_FIX"): T.wait_flag("PIPE_M", 0)
        T.copy(c[0, :, :], C[cid * 16 : cid * 16 + 16, :])
        with T.rs("PIPE_MTE2"): T.wait_flag("PIPE_MTE1", 0)
"""

TWO_PHASES = """\
def main(X: T.Tensor((21, 40)), Partial: T.Tensor((4, 16)), Total: T.Tensor((4, 16))):
    with T.Kernel(3, is_npu=True) as (cid, vid):
        x = T.alloc_ub((2, 8, 16), "float32")
        sums = T.alloc_ub((1, 1, 16), "float32")
        term = T.alloc_ub((2, 1, 16), "float32")
        rows = T.min(8, 21 - cid * 8)
        T.clear(sums[0, :, :])
        for i in T.serial(3):
            columns = T.min(16, 40 - i * 16)
            T.clear(x[0, :, :])
            T.copy(X[cid * 8 : cid * 8 + rows, i * 16 : i * 16 + columns], x[0, 0:rows, 0:columns])
            T.reduce_sum(x[0, :, :], sums[0, :, :], dim=-2, clear=False)
        T.copy(sums[0, :, :], Partial[cid, :])
        with T.rs("PIPE_MTE3"): T.block_barrier(0)
        T.clear(term[1, :, :])
        for other in T.serial(3):
            T.copy(Partial[other, :], term[0, :, :])
            T.vadd(term[0, :, :], term[1, :, :], term[1, :, :])
        T.copy(term[1, :, :], Total[cid, :])
"""

KERNELS = {
    "slots": (SLOTS, True),
    "round_trip": (ROUND_TRIP, True),
    "two_phases": (TWO_PHASES, True),
    "ping_pong": (PING_PONG, False),
    "manual_gemm": (MANUAL_GEMM, False),
}
OTHER_PIPE = {"MTE2": "MTE3", "MTE3": "V", "V": "MTE2", "FIX": "M", "M": "MTE1", "MTE1": "MTE2"}


def shifted(line):
    """The line with each index one higher, and each range one further on."""
    text = line.strip()
    count = len(subscripts(ast.parse(text)))
    for number in range(count):
        tree = ast.parse(text)
        index = subscripts(tree)[number]
        for end in (index.lower, index.upper) if isinstance(index, ast.Slice) else (index,):
            bumped = ast.parse(f"{ast.unparse(end)} + 1", mode="eval").body
            end.__class__, end.__dict__ = ast.BinOp, bumped.__dict__
        yield line.replace(text, ast.unparse(tree))


def subscripts(tree):
    indices = [
        i for node in ast.walk(tree) if isinstance(node, ast.Subscript) for i in node.slice.elts
    ]
    return [index for index in indices if not isinstance(index, ast.Slice) or index.lower]


def indent(line):
    return len(line) - len(line.lstrip())


def mutants(source):
    """Yields the kind of each mutation, and the source that it makes."""
    lines = source.splitlines()

    def having(changes):
        return "\n".join(changes.get(number, line) for number, line in enumerate(lines)) + "\n"

    for number, line in enumerate(lines):
        if "T.rs(" in line or "T.clear(" in line:
            yield "drop", having({number: " " * indent(line) + "pass"})
            for other in (number - 1, number + 1):
                near = lines[other] if other < len(lines) else ""
                if (
                    indent(near) == indent(line)
                    and near[-1] != ":"
                    and " = " not in near
                    and near != line
                ):
                    yield "move", having({number: near, other: line})
        if pipe := re.search(r'rs\("PIPE_(\w+)"\)', line):
            yield "pipe", having({number: line.replace(pipe[1], OTHER_PIPE[pipe[1]], 1)})
            yield "id", having({number: line[:-1] + " + 1)"})
        elif "T.alloc_" in line:
            for factor in (8, 2048):
                yield "enlarge", having({number: line.replace("((", f"(({factor} * ")})
        elif line.lstrip().startswith("T."):
            for changed in shifted(line):
                yield "shift", having({number: changed})


def compiled(source, auto_sync):
    name = f"<mutant {hash(source)}>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    names = {"T": T}
    exec(compile(source, name, "exec"), names)
    options = {"npuir.disable_hivm_auto_inject_sync": not auto_sync}
    return tw.compile(T.prim_func(names["main"]), target="interpreter", pass_configs=options)


def arguments_of(kernel):
    random = np.random.default_rng(0)
    return [random.integers(-9, 10, p.shape).astype(p.dtype) for p in kernel.inputs]


def verdict(source, auto_sync, arguments):
    """The checker's findings, as pairs of a kind and a line; a clipped copy counts."""
    try:
        findings = tw.check(compiled(source, auto_sync), *arguments).findings
    except tw.CompileError as error:
        return {("out-of-bounds", error.line)}
    return {
        (f.kind, f.line) for f in findings if f.severity == "error" or f.kind == "out-of-bounds"
    }


@pytest.mark.parametrize("name", KERNELS)
def test_the_simulator_the_checker_and_the_interpreter_agree_on_the_correct_kernel(name):
    source, auto_sync = KERNELS[name]
    kernel = compiled(source, auto_sync)
    arguments = arguments_of(kernel)
    faults, results = simulate(source, arguments, auto_sync)
    assert faults == {}
    assert verdict(source, auto_sync, arguments) == set()
    kernel(*arguments)
    assert all(np.array_equal(a, b) for a, b in zip(arguments, results, strict=True))


@pytest.mark.parametrize("name", KERNELS)
def test_reports_each_faulty_mutant_at_a_line_to_blame_and_no_other_mutant(name):
    source, auto_sync = KERNELS[name]
    arguments = arguments_of(compiled(source, auto_sync))
    counts, wrong = collections.Counter(), []
    for mutant, mutation in {text: kind for kind, text in mutants(source)}.items():
        faults, _ = simulate(mutant, arguments, auto_sync)
        found = verdict(mutant, auto_sync, arguments)
        agreed = any(line in faults.get(kind, ()) for kind, line in found) if faults else not found
        counts[mutation, "faulty" if faults else "harmless"] += 1
        if not agreed:
            pairs = enumerate(zip(source.splitlines(), mutant.splitlines(), strict=True), 1)
            change = [f"{number}: {new.strip()}" for number, (old, new) in pairs if old != new]
            wrong.append(f"{change}: the simulator has {faults}, the checker {found}")
    faulty = sum(count for (_, outcome), count in counts.items() if outcome == "faulty")
    print(f"\n{name}: {counts.total()} mutants, {faulty} faulty: {dict(sorted(counts.items()))}")
    assert faulty > counts.total() / 2
    assert not wrong, "\n".join(wrong)
