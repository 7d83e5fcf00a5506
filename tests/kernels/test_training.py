"""Both gradients and the channel sums, by every algorithm, on generated code."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from support.random_convs import checked_run, random_operands
from support.random_gradients import ARRAYS, random_layer, random_pass

import fpga_kernels as fk

SMALL = ARRAYS["direct"]
TRAINING = {"mask_slope": 0.25, "channel_sums": True}
GRADIENTS, VENDORS = ("data", "weights"), ("xilinx", "intel")


def cases(*axes, quick):
    """Every combination. Each needs a build, so only those in `quick` run by default."""
    marks = {False: pytest.mark.slow, True: ()}
    return [pytest.param(*case, marks=marks[case in quick]) for case in product(*axes)]


@pytest.mark.parametrize(
    ("of", "algorithm", "vendor"),
    cases(
        GRADIENTS,
        ARRAYS,
        VENDORS,
        quick=[
            *product(GRADIENTS, ["direct"], VENDORS),
            *product(GRADIENTS, ["winograd2"], ["xilinx"]),
        ],
    ),
)
def test_random_gradients_match_float64(of, algorithm, vendor):
    for seed in range(12):
        checked_run(random_pass(seed + 100 * (vendor == "intel"), of, algorithm, vendor), seed=seed)


@pytest.mark.slow
@pytest.mark.parametrize(("of", "algorithm"), list(product(GRADIENTS, ARRAYS)))
def test_float16_storage(of, algorithm):
    for seed in range(8):
        plan = random_pass(seed, of, algorithm, more={"dtype": "float16"})
        assert checked_run(plan, seed=seed).output.dtype == np.float16


@pytest.mark.slow
@pytest.mark.parametrize(("of", "separate"), [("data", "dy,w"), ("weights", "x,dy")])
def test_separate_transforms(of, separate):
    for seed in range(6):
        assert checked_run(random_pass(seed, of, "winograd2", separate=separate)).launches == 3


@pytest.mark.parametrize("algorithm", cases(ARRAYS, quick=[("direct",), ("winograd2",)]))
def test_the_adjoint_identity_holds_between_the_three_calls(algorithm):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        layer = random_layer(rng, algorithm)
        forward = fk.conv_problem(**layer)
        (x, w), dy = random_operands(rng, forward).values(), forward.result.random(rng)
        keywords = {name: layer[name] for name in ("stride", "padding", "dilation", "groups")}
        keywords |= {"layout": layer["layout"], "channels": (layer["cin"], layer["cout"])}
        keywords |= {"algorithm": algorithm, **ARRAYS[algorithm]}
        y = fk.conv2d(x, w, **keywords)
        dx = fk.conv2d_grad_input(dy, w, x.shape, **keywords)
        dw = fk.conv2d_grad_weights(x, dy, layer["kernel"], **keywords)
        assert (dx.shape, dw.shape) == (x.shape, w.shape)
        products = [np.vdot(a.astype(float), b) for a, b in ((y, dy), (dx, x), (dw, w))]
        assert np.ptp(products) <= 1e-5 * np.linalg.norm(y)


def test_a_stride_stuffs_no_zeros_into_memory():
    problem = fk.gradient_problem(fk.conv_problem(8, 8, 4, 4, kernel=2, stride=2), "data")
    plan = fk.plan_conv(problem, **SMALL)
    dy_bytes = 4 * 4 * 4 * 4
    assert checked_run(plan).launches == 4
    assert plan.cost.predicted_bytes == problem.floor_bytes + 3 * dy_bytes


def test_pixels_that_the_stride_skips_still_pass_the_epilogue():
    dy, w = np.full((1, 2, 2, 1), 3, np.float32), np.full((1, 1, 1, 1), 2, np.float32)
    old = np.arange(16, dtype=np.float32).reshape(1, 4, 4, 1)
    dx = fk.conv2d_grad_input(dy, w, old.shape, stride=2, y=old, **SMALL)
    old[:, ::2, ::2] += 6
    assert np.array_equal(dx, old)


def test_bands_fill_the_lanes_that_one_image_leaves_idle():
    problem = fk.gradient_problem(fk.conv_problem(16, 9, 16, 8, padding=1), "weights")
    plan = fk.plan_conv(problem, **SMALL)
    assert plan.bands == 4
    assert plan.cost.predicted_cycles < 1.3 * problem.macs / 16
    checked_run(plan)


@pytest.mark.slow
def test_a_large_image_is_summed_over_several_launches():
    problem = fk.gradient_problem(fk.conv_problem(61, 67, 3, 5, batch=4, beta=1.0), "weights")
    assert checked_run(fk.plan_conv(problem, **SMALL)).launches > 1


@pytest.mark.parametrize(
    ("of", "algorithm", "vendor"),
    cases(
        ["forward", "data"],
        ARRAYS,
        VENDORS,
        quick=list(product(["forward", "data"], ["direct"], ["intel"])),
    ),
)
def test_the_mask_and_the_channel_sums(of, algorithm, vendor):
    for seed in range(8):
        result = checked_run(random_pass(seed, of, algorithm, vendor, more=TRAINING), seed=seed)
        assert result.to_dict()["channel_sums"] == result.extras["channel_sums"].tolist()


def test_channel_sums_carry_over_launches_and_a_wrong_one_is_caught():
    problem = fk.conv_problem(12, 12, 3, 21, batch=3, **TRAINING)
    plan = fk.plan_conv(problem, fk.target(vendor="intel"), l3=6000, **SMALL)
    result = checked_run(plan)
    sums = result.extras["channel_sums"]
    assert result.launches > 6
    assert sums.tobytes() == checked_run(plan).extras["channel_sums"].tobytes()
    sums[7] -= abs(result.output[..., 7]).mean()
    worst = replace(result).verify().worst
    assert (worst.output, worst.index) == ("channel_sums", (7,))


def test_the_call_gives_the_sums_beside_the_masked_gradient():
    rng = np.random.default_rng(3)
    dy, w, saved = (
        rng.integers(-4, 5, shape).astype(np.float32)
        for shape in [(2, 4, 4, 3), (3, 3, 5, 3), (2, 9, 9, 5)]
    )
    keywords = {"stride": 2, "vendor": "intel", **SMALL}
    plain = fk.conv2d_grad_input(dy, w, saved.shape, **keywords)
    dx, sums = fk.conv2d_grad_input(dy, w, saved.shape, mask=saved, **TRAINING, **keywords)
    assert np.array_equal(dx, np.where(saved > 0, plain, plain / 4))
    assert np.array_equal(sums, dx.sum(axis=(0, 1, 2)))


@pytest.mark.parametrize(
    ("of", "algorithm"), cases(GRADIENTS, ARRAYS, quick=[("weights", "direct")])
)
def test_hardware_emulation_agrees_with_the_prediction(of, algorithm):
    for seed in range(3):
        plan = random_pass(seed, of, algorithm, side=4)
        assert checked_run(plan, "hw-emu").measurement.offchip_bytes == plan.cost.predicted_bytes
    stride = 2 if algorithm == "direct" else 1
    problem = fk.gradient_problem(fk.conv_problem(16, 16, 16, 16, padding=1, stride=stride), of)
    plan = fk.plan_conv(problem, algorithm=algorithm, **ARRAYS[algorithm])
    cycles = checked_run(plan, "hw-emu").measurement.cycles
    assert plan.cost.predicted_cycles == pytest.approx(cycles, rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["direct", "winograd2"])
def test_channel_sums_have_the_same_bits_in_hardware_under_stalls(algorithm):
    for seed in range(1, 5):
        plan = random_pass(seed, "data", algorithm, side=4, more=TRAINING)
        runs = checked_run(plan), checked_run(plan, "hw-emu", stall_seed=seed)
        assert len({run.extras["channel_sums"].tobytes() for run in runs}) == 1


@pytest.mark.slow
@pytest.mark.parametrize("of", ["forward", *GRADIENTS])
def test_auto_is_within_five_percent_of_the_best_measured(of):
    problem = fk.conv_problem(12, 12, 8, 8, padding=1)
    problem = problem if of == "forward" else fk.gradient_problem(problem, of)
    plans = fk.conv_candidates(problem, None, 9, algorithm="auto", array="2x2", onchip="32KiB")
    cycles = [checked_run(plan, "hw-emu").measurement.cycles for plan in plans]
    assert len(cycles) == 9
    assert cycles[0] <= 1.05 * min(cycles)
