"""Tilewright on a CUDA device, beside PyTorch. Prints a Markdown table; see docs/cuda.md."""

import argparse
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import harness
import torch
import torch.nn.functional as F
from limits import Work
from torch import Tensor

import tilewright as tw
from tilewright import samples
from tilewright.ops import mhc_plain

CALLS_IN_BATCH = 10
# The largest error, as a share of the norm, between two results that are both rounded to 16 bits.
AGREEMENT = 2e-2


class Suite:
    def __init__(self, device: str, scale: int) -> None:
        self.device = device
        self.side = 4096 // scale

    def random(self, *shape: int, dtype: torch.dtype = torch.bfloat16) -> Tensor:
        if dtype == torch.int8:
            return torch.randint(-128, 128, shape, dtype=dtype, device=self.device)
        return torch.randn(shape, dtype=dtype, device=self.device)

    def batched(self, work: Work) -> Work:
        """Several calls and one wait, so that the device is kept busy."""

        def batch() -> None:
            for _ in range(CALLS_IN_BATCH):
                work()
            if self.device != "cpu":
                tw.cuda.synchronize(torch.device(self.device).index)

        batch.times = CALLS_IN_BATCH
        return batch

    def case(
        self, name: str, ours: Work, plain: Work, compiles: bool = False, least_bytes: int = 0
    ) -> harness.Case:
        """The limit, if bytes are given, is a copy that moves as many."""
        error = (ours().double() - plain().double()).norm() / plain().double().norm()
        if not error < AGREEMENT:
            raise AssertionError(f"{name}: the relative error is {error:.2g}")
        peers = {"eager": self.batched(plain)}
        if compiles and self.device != "cpu":
            peers["torch.compile"] = self.batched(torch.compile(plain))
        source = self.random(least_bytes // 2, dtype=torch.int8)
        copies = [self.batched(partial(torch.empty_like(source).copy_, source))]
        return harness.Case(name, self.batched(ours), peers, copies if least_bytes else [])

    def matmul(self, name: str, dtype: torch.dtype, times: int) -> harness.Case:
        a, b = (self.random(self.side * times, self.side * times, dtype=dtype) for _ in range(2))
        return self.case(name, partial(tw.ops.matmul, a, b), lambda: a @ b)

    def gelu(self, name: str) -> harness.Case:
        a, weight = self.random(self.side, self.side), self.random(self.side, self.side)
        bias = self.random(self.side)
        ours = partial(tw.ops.matmul, a, weight.T, bias=bias, activation="gelu_tanh")
        return self.case(
            name, ours, lambda: F.gelu(F.linear(a, weight, bias), approximate="tanh"), True
        )

    def scaled(self, name: str) -> harness.Case:
        a, weight = (self.random(self.side, self.side, dtype=torch.int8) for _ in range(2))
        columns, rows = (self.random(self.side, dtype=torch.float32) / 256 for _ in range(2))
        return self.case(
            name,
            partial(tw.ops.quant_matmul, a, weight.T, columns, rows),
            lambda: (torch._int_mm(a, weight.T) * columns * rows[:, None]).half(),
            True,
        )

    def grouped(self, name: str) -> harness.Case:
        experts, rows = 64, 32
        a = self.random(experts * rows, self.side // 2)
        b = self.random(experts, self.side // 2, self.side // 4)
        ends = torch.arange(1, experts + 1, dtype=torch.int32, device=self.device) * rows
        ours = partial(tw.ops.grouped_matmul, a, b, ends)
        # Groups of one size let PyTorch use its batched product, which is its best form.
        return self.case(name, ours, lambda: (a.view(experts, rows, -1) @ b).flatten(0, 1))

    def mhc(self, name: str) -> harness.Case:
        x = self.random(2 * self.side, 4, self.side).requires_grad_()
        arriving = torch.randn_like(x)
        phi = self.random(24, 4 * self.side, dtype=torch.float32) / self.side**0.5
        alpha, bias = (self.random(count, dtype=torch.float32) for count in (3, 24))
        parameters = [tensor.requires_grad_() for tensor in (phi, alpha, bias)]

        def forward(operators: Any) -> Tensor:
            h_in, h_post, h_res = operators.mhc_pre(x, *parameters)[:3]
            return operators.mhc_post(x, h_res, h_in, h_post)

        def step(run: Work) -> Work:
            return lambda: torch.autograd.grad(run(), [x, *parameters], arriving)[0]

        plain = partial(forward, mhc_plain)
        case = self.case(name, step(partial(forward, tw.ops)), step(plain))
        if self.device != "cpu":
            case.peers["torch.compile"] = self.batched(step(torch.compile(plain)))
        return case

    def rows(self, name: str) -> harness.Case:
        size = (4 * self.side, self.side, "bfloat16")
        x, y, weight = self.random(*size[:2]), self.random(*size[:2]), self.random(self.side)
        ours, plain, passes = {
            "swiglu": (partial(samples.swiglu(*size, 16), x, y), lambda: F.silu(x) * y, 3),
            "softmax": (partial(samples.softmax(*size, 2), x), lambda: x.softmax(1), 2),
            "rms_norm": (
                partial(samples.rms_norm(*size, block_M=4, block_N=1024), x, weight),
                lambda: F.rms_norm(x, weight.shape, weight, 1e-6),
                2,
            ),
        }[name]
        return self.case(name, ours, plain, True, passes * x.nbytes)

    def attention(self, name: str) -> harness.Case:
        q, k, v = (self.random(32, self.side, 128) for _ in range(3))
        ours = partial(samples.attention(*q.shape, "bfloat16", 128, 64), q, k, v)
        return self.case(
            name, ours, lambda: F.scaled_dot_product_attention(q[None], k[None], v[None])[0]
        )

    def all_cases(self) -> Iterator[tuple[str, Callable[[str], harness.Case]]]:
        for dtype in ("bfloat16", "float16", "float32"):
            for times in (1, 2):
                make = partial(self.matmul, dtype=getattr(torch, dtype), times=times)
                yield f"matmul {dtype} {self.side * times}³", make
        yield "matmul with bias and GELU", self.gelu
        yield "matmul of scaled int8", self.scaled
        yield "matmul of 64 groups", self.grouped
        yield "mHC training step", self.mhc
        for name in ("swiglu", "softmax", "rms_norm"):
            yield name, self.rows
        yield "attention", self.attention


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="picks cases by name")
    parser.add_argument("--device", default="cuda:0", help="cpu only shows that the cases run")
    parser.add_argument("--scale", type=int, default=1, help="divides the sizes")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    print(harness.HEADER)
    for name, make in Suite(options.device, options.scale).all_cases():
        if re.search(options.pattern, name):
            print(harness.row(harness.measure(make(name), options.rounds)), flush=True)


if __name__ == "__main__":
    main()
