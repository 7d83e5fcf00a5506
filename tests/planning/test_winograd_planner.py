"""Winograd's planner keeps to its budgets, and honours or refuses each option."""

from dataclasses import replace

import numpy as np
import pytest
from support.random_convs import level_bytes, pick
from support.random_winograd import layer, random_problem

import fpga_kernels as fk
from fpga_kernels.kernels.conv.options import ConvOptions
from fpga_kernels.kernels.conv.winograd.planner import winograd_candidates
from fpga_kernels.planning.objectives import SHORTLIST

U250 = fk.target()
SMALL = ConvOptions(array=(4, 2), onchip_bytes=64 << 10)
LAYER = fk.conv_problem(28, 28, 32, 32, padding=1, batch=2)


def best(problem, tile=4, options=SMALL, separate=(), target=U250, **changes):
    return winograd_candidates(problem, target, tile, replace(options, **changes), separate, 1)[0]


@pytest.mark.parametrize(("tile", "limit"), [(2, 7_225_344), (4, 4_379_000)])
def test_the_default_array_is_predicted_to_beat_any_direct_engine(tile, limit):
    plan = fk.plan_conv(LAYER, U250, algorithm=f"winograd{tile}")
    assert plan.cost.multipliers == 128
    assert plan.cost.roofline_cycles == LAYER.macs * (tile + 2) ** 2 // (9 * tile**2 * 128)
    assert plan.cost.roofline_cycles < plan.cost.predicted_cycles <= limit / 128
    assert not plan.separate


@pytest.mark.parametrize("seed", range(12))
def test_budgets_hold(seed):
    rng = np.random.default_rng(seed)
    problem = random_problem(rng, pick(rng, ["forward", "weights"]), channel_sums=seed % 2 == 0)
    budgets = pick(rng, [{}, {"l1_bytes": 6000}, {"l2_bytes": 20_000}])
    separate = pick(rng, [[], ["x"], list(problem.operands)[:2]])
    plan = best(problem, pick(rng, [2, 4]), separate=separate, l3_bytes=20_000, **budgets)
    assert plan.cost.resources.onchip_bytes <= SMALL.onchip_bytes
    for level, used in level_bytes(plan).items():
        assert used <= (budgets | {"l3_bytes": 20_000}).get(f"{level}_bytes", used)
    assert not any(run.schedule.faults() for run in plan._runs.values())


@pytest.mark.parametrize("of", ["forward", "weights"])
@pytest.mark.parametrize("sizes", [(7, 7, 2048, 2048), (2160, 3840, 16, 16)])
def test_large_layers_run_on_the_same_build_as_small_ones(of, sizes):
    large, small = (best(layer(of, *each, padding=1), 2) for each in (sizes, (4, 4, 1, 1)))
    assert large.designs[0] == small.designs[0]
    assert large.cost.predicted_cycles < 1.1 * large.cost.roofline_cycles


@pytest.mark.parametrize("objective", ["balanced", "cycles", "bytes"])
def test_the_shortlist_is_in_the_order_of_its_predictions(objective):
    problem, target = layer("forward", 12, 12, 12, 12), fk.target(bandwidth=8)
    options = replace(SMALL, objective=objective)
    every = winograd_candidates(problem, target, 4, options, ())
    assert winograd_candidates(problem, target, 4, options, (), 3) == every[:3]
    if objective != "balanced":
        figures = [getattr(plan.cost, f"predicted_{objective}") for plan in every[:SHORTLIST]]
        assert figures == sorted(figures)


def test_a_candidate_s_tiling_can_be_forced():
    for plan in winograd_candidates(LAYER, U250, 4, SMALL, (), 5):
        assert best(LAYER, tiling=fk.Tiling.parse(str(plan.tiling))) == plan


@pytest.mark.parametrize(
    ("tiling", "reason"),
    [
        ("1x2x2x2x4/1x4x4x2x4/2x28x28x32x32/weights", "L1 is one tile on the array, 1x4x4x2x4"),
        ("1x4x4x2x4/1x6x4x2x4/2x28x28x32x32/weights", "L2 must be .* as in 1x8x4x2x4"),
        ("1x4x4x2x4/1x4x4x2x4/2x28x28x31x30/weights", "L3 must be"),
        ("1x4x4x2x4/1x4x4x2x4/2x28x28x32x32/input", "keeps the weights resident"),
        ("1x4x4x2x4/1x4x4x2x4/2x28x28x32x32/weights/folded", "folds no columns"),
        ("1x4x4x2x4/1x4x4x32x32/2x28x28x32x32/weights", "channels exceed the buffers"),
        ("1x4x4x2x4/2x28x28x2x4/2x28x28x32x32/weights", "input exceeds .* sums exceed L1"),
    ],
)
def test_a_tiling_that_would_not_be_run_is_refused(tiling, reason):
    with pytest.raises(fk.FitError, match=reason):
        best(LAYER, tiling=fk.Tiling.parse(tiling))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"onchip_bytes": 4096}, "needs [0-9,]+ bytes on the chip, and the budget is 4,096"),
        ({"l1_bytes": 64}, "bytes of L1"),
        ({"l2_bytes": 64}, "bytes of L2"),
        ({"l3_bytes": 64}, "the smallest launch needs"),
        ({"l3_bytes": 2**40}, "a bank of u250 holds"),
        ({"tile": 3}, "tile is 2 or 4"),
    ],
)
def test_what_cannot_be_is_refused(changes, reason):
    with pytest.raises(fk.InputError, match=reason):
        best(LAYER, **changes)


@pytest.mark.slow
def test_a_small_device_gets_a_smaller_array_unless_one_is_demanded():
    target = fk.target("ulx3s-85f")
    plan = fk.plan_conv(layer("forward", 8, 8, 8, 8), target, algorithm="winograd2")
    assert 1 < plan.cost.multipliers < 128
    assert plan.cost.resources.dsps <= target.device.dsps
    with pytest.raises(fk.FitError, match=r"16×8 array needs .*DSP blocks"):
        fk.plan_conv(LAYER, target, algorithm="winograd2", array="16x8")


def test_specializing_keeps_only_the_memory_that_is_used():
    problem = layer("forward", 8, 8, 4, 4)
    general, special = (best(problem, specialize=flag).cost for flag in (False, True))
    assert special.resources.onchip_bytes < general.resources.onchip_bytes / 2
    assert special.predicted_bytes == general.predicted_bytes


def test_a_separate_transform_that_takes_too_many_launches_is_only_left_out():
    problem, options = layer("forward", 2400, 2400, 2, 2), replace(SMALL, l3_bytes=4096)
    with pytest.raises(fk.FitError, match="launches"):
        winograd_candidates(problem, fk.target(), 2, options, ["x"], 1)
    assert "x" not in winograd_candidates(problem, fk.target(), 2, options, None, 1)[0].separate
