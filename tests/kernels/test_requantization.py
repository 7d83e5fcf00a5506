"""The integer datapaths of requantization, against the float32 arithmetic that they stand for."""

import numpy as np
import pytest
from support.datapath_reference import evaluate
from support.random_datapaths import operands

import fpga_kernels as fk
from fpga_kernels import FLOAT32, INT4, INT8, INT16, INT32, UINT4, UINT8
from fpga_kernels.core.problem import Expected
from fpga_kernels.dataflow.operators import is_float_unit
from fpga_kernels.dataflow.values import in_order, node
from fpga_kernels.kernels.conv.epilogues import apply
from fpga_kernels.kernels.conv.epilogues.integers import IntegerEpilogue

EXTREME_SCALES = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-45, -1e-39, 3e38, 0.5, -1.5]


def datapath(epilogue, is_specialized=True):
    circuit = epilogue.circuit()
    settings = epilogue.settings | {f"reads_{side.name}": 1 for side in circuit.sides}
    fixed = [(name, value) for name, value in settings.items() if isinstance(value, int)]
    kernel = fk.Kernel("epilogue", fixed=fixed if is_specialized else ())
    sides = {side.name: node("input", side.number[1], attr=side.name) for side in circuit.sides}
    return apply(circuit, node("input", INT32[1], attr="sums"), sides, kernel), settings


def assert_exact(epilogue, is_specialized=True, **tensors):
    root, settings = datapath(epilogue, is_specialized)
    given, rows = tensors | settings, len(tensors["sums"])
    leaves = {
        leaf: np.broadcast_to(np.array(given[str(leaf.attr)], leaf.number.dtype), rows)[:, None]
        for leaf in in_order([root])
        if leaf.op in ("input", "index", "scalar")
    }
    expected = epilogue.reference(Expected(tensors["sums"].astype(np.int64), 0), tensors)
    np.testing.assert_array_equal(evaluate([root], leaves)[0][:, 0], expected.values)


def nudged(rng, values, reach=2):
    bits = values.astype(np.float32).view(np.int32)
    return (bits + rng.integers(-reach, reach + 1, bits.shape, np.int32)).view(np.float32)


@np.errstate(all="ignore")
def sums_and_scales(rng, rows):
    """Most products lie within a few last places of a tie, where a second rounding shows."""
    noise = rng.integers(-(2**31), 2**31, rows) >> rng.integers(0, 32, rows)
    sums = np.where(rng.random(rows) < 0.5, noise, operands(rng, INT32[1], rows)[:, 0])
    ties = (rng.integers(-600, 600, rows) >> rng.integers(0, 10, rows)) + 0.5
    near = nudged(rng, ties / sums.astype(np.float32))
    kinds = [near, near, near, operands(rng, FLOAT32[1], rows)[:, 0]]
    kinds += [rng.choice(np.float32(EXTREME_SCALES), rows), near * rng.random(rows, np.float32)]
    return sums.astype(np.int32), np.choose(rng.integers(0, len(kinds), rows), kinds)


@pytest.mark.parametrize(
    ("result", "zero_point"), [(INT8, -128), (INT8, 127), (UINT8, 0), (UINT8, 255), (INT4, 3)]
)
def test_scaling_rounds_as_float32_does(result, zero_point):
    sums, scale = sums_and_scales(np.random.default_rng(zero_point + 128), 400_000)
    epilogue = IntegerEpilogue(result, requantize=True, zero_point=zero_point)
    assert_exact(epilogue, sums=sums, scale=scale)


def ratio_pairs(rng, count):
    """Ratios that make ties, cancel each other, or lie far apart."""
    for _ in range(count):
        simple = rng.integers(1, 12, 2) / rng.choice([2, 6, 10, 14, 22, 64, 200])
        first, second = nudged(rng, simple, 1)
        yield rng.choice(
            [
                (first, second),
                (first, second),
                (first, second * 2.0 ** -rng.integers(8, 40)),
                nudged(rng, np.full(2, first * 2.0 ** rng.integers(8, 34)), 9),
                (first, second * 2.0 ** rng.integers(8, 110)),
                2.0 ** rng.uniform(-12, 3, 2),
            ]
        )[:: rng.choice([1, -1])]
    yield from [(1e-44, 0.5), (1e-60, 1.5), (1e-60, 1e-60), (1e36, 1e36), (3e38, 3e38), (1e60, 0.5)]


def test_the_residual_rounds_as_float32_does_for_every_pair_of_values():
    rng = np.random.default_rng(0)
    for case, ratios in enumerate(ratio_pairs(rng, 60)):
        result = [INT8, UINT8, INT8, UINT8, UINT4][case % 5]
        levels = np.arange(result.lowest, result.highest + 1)
        zeros = rng.choice([*levels[[0, -1]], *rng.choice(levels, 2)], 3).tolist()
        steps, others = (axis.ravel() for axis in np.meshgrid(levels - zeros[0], levels))
        residual = fk.Residual(*map(float, ratios), 1.0, *zeros[1:])
        epilogue = IntegerEpilogue(result, requantize=True, zero_point=zeros[0], residual=residual)
        assert_exact(epilogue, case % 2, sums=steps, scale=np.float32(1), residual=others)


@pytest.mark.parametrize(("result", "has_units"), [(INT8, False), (UINT4, False), (INT16, True)])
def test_only_a_wide_result_takes_float_units(result, has_units):
    epilogue = IntegerEpilogue(result, requantize=True, residual=fk.Residual(0.02, 0.03, 0.04))
    root, _ = datapath(epilogue, is_specialized=False)
    assert any(map(is_float_unit, in_order([root]))) == has_units


@pytest.mark.parametrize(
    "where", [{"vendor": "xilinx"}, {"vendor": "intel"}, {"mode": "hw-emu"}], ids=str
)
def test_every_target_gives_those_results(where):
    rng, channels = np.random.default_rng(1), 4096
    bias, scale = sums_and_scales(rng, channels)
    others = rng.integers(-128, 128, (1, 1, 1, channels), np.int8)
    x, w = np.zeros((1, 1, 1, 1), np.int8), np.zeros((1, 1, 1, channels), np.int8)
    given = {"scale": scale, "y_zero_point": -3, "array": "2x1", **where}
    sums, sides = Expected(np.zeros(others.shape, np.int64), 0), {"bias": bias, "scale": scale}
    residual = fk.Residual(0.7, 0.1, 1.0, 5, -9)
    epilogue = IntegerEpilogue(INT8, bias=True, requantize=True, zero_point=-3, residual=residual)
    y = fk.conv2d(x, w, bias, residual=others, residual_scales=residual, **given)
    np.testing.assert_array_equal(y, epilogue.reference(sums, sides | {"residual": others}).values)
