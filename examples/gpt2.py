"""GPT-2 with its linear layers on packed weights: the same tokens as PyTorch, and both speeds.

It needs PyTorch and transformers, and downloads the model (550 MB) the first time.
"""

import argparse
import copy
import statistics
import time

import torch
from transformers import AutoTokenizer, GPT2LMHeadModel

import tilewright as tw


class PackedLinear(torch.nn.Module):
    """activation(x @ weight + bias), for inference."""

    def __init__(self, weight, bias=None, activation=None):
        super().__init__()
        self.weight = tw.ops.pack(weight.detach())
        self.bias = bias
        self.activation = activation

    def forward(self, x):
        return tw.ops.matmul(x, self.weight, bias=self.bias, activation=self.activation)


def with_packed_weights(model):
    assert model.config.activation_function == "gelu_new", "this is what gelu_tanh computes"
    model = copy.deepcopy(model)
    for block in model.transformer.h:
        attention, mlp = block.attn, block.mlp
        # GPT-2's layers hold their weights as K x N already.
        attention.c_attn = PackedLinear(attention.c_attn.weight, attention.c_attn.bias)
        attention.c_proj = PackedLinear(attention.c_proj.weight, attention.c_proj.bias)
        mlp.c_fc = PackedLinear(mlp.c_fc.weight, mlp.c_fc.bias, activation="gelu_tanh")
        mlp.act = torch.nn.Identity()
        mlp.c_proj = PackedLinear(mlp.c_proj.weight, mlp.c_proj.bias)
    model.lm_head = PackedLinear(model.lm_head.weight.T)
    return model


@torch.inference_mode()
def generate(model, tokens, count):
    """The `count` likeliest next tokens of each row, one after the other."""
    result = model.generate(
        tokens,
        attention_mask=torch.ones_like(tokens),
        do_sample=False,
        min_new_tokens=count,
        max_new_tokens=count,
        pad_token_id=model.config.eos_token_id,
    )
    return result[:, tokens.shape[1] :]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--prompt", default="A compiler for tiles is fast because")
    parser.add_argument("--tokens", type=int, default=32, help="how many to generate")
    parser.add_argument("--batch", type=int, default=1, help="copies of the prompt")
    parser.add_argument("--rounds", type=int, default=5, help="timed runs of each model")
    options = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    prompt = tokenizer([options.prompt] * options.batch, return_tensors="pt").input_ids
    original = GPT2LMHeadModel.from_pretrained(options.model).eval()
    models = {"PyTorch": original, "Tilewright": with_packed_weights(original)}

    theirs, ours = (generate(model, prompt, options.tokens) for model in models.values())
    print(options.prompt + tokenizer.decode(ours[0]))
    if not torch.equal(ours, theirs):
        raise SystemExit(f"PyTorch chose other tokens: {tokenizer.decode(theirs[0])}")
    print("\nPyTorch chose the same tokens.")

    rates = {name: [] for name in models}
    for _ in range(options.rounds):
        for name, model in models.items():
            start = time.perf_counter()
            generate(model, prompt, options.tokens)
            rates[name].append(ours.numel() / (time.perf_counter() - start))
    for name, samples in rates.items():
        median, low, high = statistics.median(samples), min(samples), max(samples)
        print(f"{name:>10}: {median:.1f} tokens/s (from {low:.1f} to {high:.1f})")


if __name__ == "__main__":
    main()
