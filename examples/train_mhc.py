"""Trains a small language model with hyper-connections twice, in plain PyTorch and fused.

Both runs start from the same weights and see the same text, which is Python's own documentation of
its keywords. Needs PyTorch and matplotlib.
"""

import argparse
import copy
import statistics
import time
from pydoc_data.topics import topics

import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from torch import nn

import tilewright as tw
from tilewright.ops import mhc_plain as plain

WIDTH, HEADS, LAYERS = 128, 4, 2
BATCH, LENGTH = 16, 64


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.RMSNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.out = nn.Linear(WIDTH, WIDTH, bias=False)

    def forward(self, h):
        q, k, v = self.qkv(self.norm(h)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.out(mixed.transpose(1, 2).flatten(2))


def feed_forward():
    return nn.Sequential(
        nn.RMSNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, WIDTH)
    )


class LanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(256, WIDTH)
        self.positions = nn.Parameter(torch.randn(LENGTH, WIDTH))
        sublayers = [make() for _ in range(LAYERS) for make in (Attention, feed_forward)]
        self.layers = nn.Sequential(*(tw.nn.HyperConnection(part, WIDTH) for part in sublayers))
        self.head = tw.nn.HyperHead(WIDTH)
        self.output = nn.Sequential(nn.RMSNorm(WIDTH), nn.Linear(WIDTH, 256))

    def forward(self, tokens, streams):
        return self.output(streams(self, self.embedding(tokens) + self.positions))


def fused_streams(model, h):
    return model.head(model.layers(tw.ops.mhc_expand(h)))


def plain_streams(model, h):
    x = plain.mhc_expand(h)
    for layer in model.layers:
        h_in, h_post, h_res = plain.mhc_pre(x, layer.phi, layer.alpha, layer.bias)
        x = plain.mhc_post(x, h_res, layer.sublayer(h_in), h_post)
    return plain.mhc_head(x, model.head.phi, model.head.alpha, model.head.bias)


def train(model, streams, batches):
    """Returns the loss and the milliseconds of each step."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3, fused=True)
    losses, times = [], []
    for batch in batches:
        start = time.perf_counter()
        loss = F.cross_entropy(model(batch[:, :-1], streams).flatten(0, 1), batch[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        times.append(1e3 * (time.perf_counter() - start))
    return losses, times


def plot(runs, path):
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    for (name, (losses, times)), width in zip(runs.items(), (2.5, 0.8), strict=True):
        left.plot(losses, label=name, linewidth=width)
        # The first step compiles the kernels.
        right.plot(range(1, len(times)), times[1:], label=name, linewidth=0.8)
    left.set(xlabel="step", ylabel="loss, nats per byte")
    right.set(xlabel="step", ylabel="milliseconds per step", ylim=(0, None))
    left.legend()
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=800)
    parser.add_argument("--plot", default="train_mhc.png")
    options = parser.parse_args()

    torch.manual_seed(0)
    text = torch.tensor(list("".join(topics.values()).encode()))
    starts = torch.randint(len(text) - LENGTH, (options.steps, BATCH, 1))
    batches = text[starts + torch.arange(LENGTH + 1)]
    model = LanguageModel()
    runs = {}
    for name, streams in {"plain PyTorch": plain_streams, "fused": fused_streams}.items():
        losses, times = runs[name] = train(copy.deepcopy(model), streams, batches)
        print(f"{name}: loss {losses[0]:.4f} to {losses[-1]:.4f}", end=", ")
        print(f"{statistics.median(times):.1f} ms a step")
    plot(runs, options.plot)
    print(f"The curves are in {options.plot}")


if __name__ == "__main__":
    main()
