import ast
import math
from pathlib import Path

import pytest

from tilewright import carver

KIB = 1024
# UB, L1 and L0C, as the vendor gives them.
ASCEND = {"910b": (192, 512, 128), "a3": (192, 512, 128), "950": (248, 512, 256)}
EVERY = [*ASCEND, "cpu", "a100", "h100"]


@pytest.mark.parametrize("chip", ASCEND)
@pytest.mark.parametrize("shape", [[1], [127], [1 << 26], [8192, 8192], [1, 88, 1025], [7] * 8])
@pytest.mark.parametrize(("dtype", "size"), [("float16", 2), ("float32", 4)])
def test_elementwise_tiles_fit_ub_twice_over(chip, shape, dtype, size):
    hints = carver.ElementwiseTemplate(shape, dtype).with_arch(chip).recommend_hints(20)
    assert 1 <= len({tuple(hint.block) for hint in hints}) == len(hints) <= 20
    for hint in hints:
        assert all(1 <= tile <= extent for tile, extent in zip(hint.block, shape, strict=True))
        assert 4 * size * math.prod(hint.block) <= hint.buffer_bytes <= ASCEND[chip][0] * KIB
        assert hint.block[-1] == shape[-1] or hint.block[-1] * size % 32 == 0
        assert hint == {"block": hint.block, "rstep": []}


@pytest.mark.parametrize("chip", ASCEND)
@pytest.mark.parametrize("sizes", [(1, 1, 1), (1000, 999, 1001), (20, 6144, 16384), (8192,) * 3])
def test_matmul_tiles_are_whole_fractals_that_fit_l1_and_l0c(chip, sizes):
    _, l1, l0c = ASCEND[chip]
    for hint in carver.MatmulTemplate(*sizes).with_arch(chip).recommend_hints(50):
        (m, n), (k,) = hint["block"], hint["rstep"]
        assert m % 16 == n % 16 == k % 16 == 0
        assert 2 * 2 * (m + n) * k <= l1 * KIB and 4 * m * n <= l0c * KIB


def test_a_large_product_gets_the_tile_that_the_vendor_uses_on_each_chip():
    template = carver.MatmulTemplate(M=8192, N=8192, K=8192)
    assert sorted(template.with_arch("910b").recommend_hints(1)[0].block) == [128, 256]
    assert template.with_arch("950").recommend_hints(1)[0].block == [256, 256]


def test_the_best_tile_gives_most_cores_work():
    best = carver.MatmulTemplate(512, 512, 4096).recommend_hints(1)[0]
    assert 512 * 512 // math.prod(best.block) > 24 // 2


def test_temporaries_shrink_the_tiles():
    hints = carver.ElementwiseTemplate([1 << 26], custom_mem_mul=8).recommend_hints()
    assert max(hint.block[0] for hint in hints) * 2 * 4 * 8 <= 192 * KIB


@pytest.mark.parametrize("arch", EVERY)
def test_kept_axes_go_to_block_and_reduced_ones_to_rstep(arch):
    reduction = carver.GeneralReductionTemplate("SRS", [3, 4096, 64]).with_arch(arch)
    for hint in reduction.recommend_hints():
        assert hint.block[0] <= 3 and hint.block[1] <= 64 and len(hint.rstep) == 1
    for hint in carver.GEMVTemplate(N=1024, K=4096).with_arch(arch).recommend_hints():
        assert hint.block[0] == 1 and 1024 % hint.block[1] == 4096 % hint.rstep[0] == 0


def test_gpu_hints_print_and_index_as_dictionaries_of_threads_or_warps():
    reduction = carver.GeneralReductionTemplate("SSR", [1024] * 3).with_arch(carver.CUDA())
    for hint in reduction.recommend_hints(20):
        assert list(ast.literal_eval(str(hint))) == ["block", "thread", "rstep", "reduce_thread"]
        threads = hint["thread"] + hint["reduce_thread"]
        assert math.prod(threads) == 128 and not hint.use_tc
        assert all(a % b == 0 for a, b in zip(hint.block + hint.rstep, threads, strict=True))
    for hint in carver.MatmulTemplate(1024, 1024, 1024).with_arch("a100").recommend_hints(20):
        assert list(ast.literal_eval(str(hint))) == ["block", "warp", "rstep", "use_tc"]
        assert hint["use_tc"] is True and hint.buffer_bytes <= 163 * KIB
        assert all(a % b == b % 16 == 0 for a, b in zip(hint.block, hint.warp, strict=True))


def test_the_cpu_has_the_caches_that_the_system_reports():
    size = Path("/sys/devices/system/cpu/cpu0/cache/index2/size")
    if not size.exists():
        pytest.skip("the system does not report its caches")
    assert carver.CPU().vector_buffer == int(size.read_text().strip("K\n")) * KIB


def test_a_device_name_selects_its_cores():
    names = ["Ascend910B1", "Ascend910B3", "Ascend910_9391", "Ascend950PR_9589"]
    assert [carver.AscendArch(name).aivector_core_num for name in names] == [48, 40, 48, 64]


def test_anneal_configs_keep_to_their_limits():
    options = {"use_template": "FlashAttention", "annealparam": carver.Annealparam(topk=7)}
    configs = carver.AnnealTemplate([512, 768, 80], **options).get_configs()
    assert len(configs) == 7
    assert [config.value for config in configs] == sorted(config.value for config in configs)
    assert all(512 % m == 768 % n == 0 and k == 80 for m, n, k in (c.kwargs for c in configs))
    limited = carver.AnnealTemplate([512] * 3, [32] * 3, [64] * 3, use_template="Matmul")
    assert {size for config in limited.get_configs() for size in config.kwargs} == {32, 64}


@pytest.mark.parametrize(
    ("template", "error", "match"),
    [
        (carver.ElementwiseTemplate([4, 0]), ValueError, r"\(4, 0\)"),
        (carver.ElementwiseTemplate([]), ValueError, "shape"),
        (carver.ElementwiseTemplate([2.5]), TypeError, "integers"),
        (carver.ElementwiseTemplate([4], "float17"), ValueError, "float17"),
        (carver.ElementwiseTemplate([4], custom_mem_mul=1e6), ValueError, "no tile"),
        (carver.ElementwiseTemplate([4], arch="z80"), ValueError, "z80.*910b"),
        (carver.GeneralReductionTemplate("SX", [4, 4]), ValueError, "SX"),
        (carver.MatmulTemplate(4, -4, 4), ValueError, "-4"),
    ],
)
def test_names_a_mistake_in_a_template(template, error, match):
    with pytest.raises(error, match=match):
        template.recommend_hints()
