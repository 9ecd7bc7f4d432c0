"""Prints the benchmarks as a Markdown table. See docs/performance.md."""

import argparse
import os
import re


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the cases")
    parser.add_argument("--rounds", type=int, default=15, help="turns for each contestant")
    options = parser.parse_args()

    # The peers' best set-up. They read it when they are imported.
    os.environ["THP_MEM_ALLOC_ENABLE"] = "1"
    os.environ.pop("OPENBLAS_CORETYPE", None)
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    # Idle OpenBLAS threads would otherwise spin through the next contestant's turn.
    os.environ["OPENBLAS_THREAD_TIMEOUT"] = "20"
    import cases
    import first_call
    import harness
    import torch

    torch.manual_seed(0)
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads\n\n{harness.HEADER}")
    for name, make in cases.all_cases():
        if re.search(options.pattern, name):
            print(harness.row(harness.measure(make(), options.rounds)), flush=True)
    if re.search(options.pattern, first_call.NAME):
        print(harness.row(first_call.measure()))


if __name__ == "__main__":
    main()
