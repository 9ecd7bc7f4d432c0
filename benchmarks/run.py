"""Prints the benchmarks as a Markdown table. See docs/performance.md."""

import argparse
import os
import re
import statistics


def _kernels(pattern: str, rounds: int) -> None:
    import cases
    import first_call
    import harness
    import mhc

    for name, make in (*cases.all_cases(), *mhc.all_cases()):
        if re.search(pattern, name):
            print(harness.row(harness.measure(make(), rounds)), flush=True)
    if re.search(pattern, mhc.MEMORY):
        mhc.print_memory()
    if re.search(pattern, first_call.NAME):
        print(harness.row(first_call.measure()))


def _operations(pattern: str, rounds: int) -> None:
    import harness
    import operations

    chosen = (make for name, make in operations.all_cases() if re.search(pattern, name))
    results = [harness.measure(make(), rounds, turn=0.001) for make in chosen]
    results.sort(key=lambda result: result.speed_up)
    print(*map(harness.row, results), sep="\n")
    ratios = [result.speed_up for result in results]
    print(f"\n{len(ratios)} cases, {sum(ratio < 1 for ratio in ratios)} below 1x", end=", ")
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x")


def _products(pattern: str, rounds: int) -> None:
    import gemm
    import harness

    groups: dict[str, list[harness.Result]] = {}
    for name, make in gemm.all_cases():
        if re.search(pattern, name):
            result = harness.measure(make(), rounds, turn=0.01)
            print(harness.row(result), flush=True)
            group, *rest = name.split()
            by_dtype = group in ("large", "decode", "unseen")
            groups.setdefault(f"{group} {rest[1]}" if by_dtype else group, []).append(result)
    print(
        "\n| Cases | Meet the rule | Speed-up: geometric mean | Least | Median share of the limit |"
    )
    print("|---|---|---|---|---|")
    for group, results in groups.items():
        ratios = [result.speed_up for result in results]
        shares = [result.share for result in results]
        met = sum(result.meets_the_rule for result in results)
        print(
            f"| {group} | {met} of {len(results)} | {statistics.geometric_mean(ratios):.2f}x "
            f"| {min(ratios):.2f}x | {statistics.median(shares):.0%} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the cases")
    parser.add_argument("--operations", action="store_true", help="each operation, worst first")
    parser.add_argument("--gemm", action="store_true", help="the matrix products of tw.ops")
    parser.add_argument("--rounds", type=int, default=15, help="turns for each contestant")
    options = parser.parse_args()

    # The peers' best set-up. They read it when they are imported.
    os.environ["THP_MEM_ALLOC_ENABLE"] = "1"
    os.environ.pop("OPENBLAS_CORETYPE", None)
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    # Idle OpenBLAS threads would otherwise spin through the next contestant's turn.
    os.environ["OPENBLAS_THREAD_TIMEOUT"] = "20"
    import harness
    import torch

    torch.manual_seed(0)
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads\n\n{harness.HEADER}")
    suite = _operations if options.operations else _products if options.gemm else _kernels
    suite(options.pattern, options.rounds)


if __name__ == "__main__":
    main()
