"""The IEEE units against NumPy, bit for bit."""

from itertools import permutations

import numpy as np
import pytest
from support.datapath_reference import assert_same, evaluate
from support.operator_bench import Bench
from support.random_datapaths import operands

from fpga_kernels import FLOAT16, FLOAT32, FLOAT64, INT32, INT64, sqrt
from fpga_kernels.dataflow import values as dp

SINGLES, DOUBLES = (dp.node("input", number[2], attr="x") for number in (FLOAT32, FLOAT64))
HALF, INTEGER = (dp.node("input", number[1], attr="x") for number in (FLOAT16, INT32))
LONG = dp.node("input", INT64[1], attr="x")
LEAVES = [SINGLES, DOUBLES, HALF, INTEGER, LONG]


def arithmetic(a, b):
    units = {"add": a + b, "sub": a - b, "mul": a * b, "lt": a < b, "le": a <= b, "eq": a.equals(b)}
    units |= {"div": a / b, "sqrt": sqrt(a)}
    return {f"{a.number} {name}": unit for name, unit in units.items()}


UNITS = {
    **arithmetic(SINGLES[0], SINGLES[1]),
    **arithmetic(DOUBLES[0], DOUBLES[1]),
    **{f"float32 times {k}": SINGLES[0] * k for k in (-1.0, 4.0, 0.5, 2.0**100, -(2.0**-140))},
    **{f"float64 times {k}": dp.constant(k, FLOAT64) * DOUBLES[0] for k in (-2.0, 0.125)},
    **{
        f"{a.number} to {b.number}": a.to(b.number)
        for a, b in permutations([INTEGER, LONG, SINGLES[0], DOUBLES[0]], 2)
    },
    "float16 to float32": HALF.to(FLOAT32),
    "float32 to float16": SINGLES[0].to(FLOAT16),
}


def edge_pairs(number):
    """Every pair of the values at which some rule changes."""
    info, dtype = np.finfo(number.dtype), number.dtype
    marks = [0, info.tiny, info.eps / 2, 0.5, 1, 1.5, 2.5, 2**-25, 2**-14, 65520, 2**31, info.max]
    marks = np.array(marks, dtype)
    with np.errstate(over="ignore"):
        near = [np.nextafter(marks, dtype.type(goal)) for goal in (0, np.inf)]
    values = np.concatenate([marks, *near, np.array([np.nan], dtype)])
    values = np.concatenate([values, -values])
    return np.stack(np.meshgrid(values, values), axis=-1).reshape(-1, 2)


def stimulus(seed, rows):
    rng = np.random.default_rng(seed)
    arrays = {leaf: operands(rng, leaf.word, rows) for leaf in LEAVES}
    for leaf in (SINGLES, DOUBLES):
        edges = edge_pairs(leaf.number)
        arrays[leaf][: len(edges)] = edges
        # Neighbours cancel in all but their last few bits.
        close = arrays[leaf][-rows // 8 :].view(f"int{leaf.number.bits}")
        close[:, 1] = close[:, 0] ^ rng.integers(0, 1 << rng.integers(1, 24, len(close)))
    arrays[HALF][:, 0] = np.arange(rows).astype(np.uint16).view(np.float16)
    return arrays


def outcomes(bench, arrays):
    roots = list(UNITS.values())
    return dict(
        zip(roots, zip(bench.run(arrays), evaluate(roots, arrays), strict=True), strict=True)
    )


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("floats"), LEAVES, list(UNITS.values())).compile("-O1")


@pytest.fixture(scope="module")
def sample(bench):
    return outcomes(bench, stimulus(0, 2**16))


@pytest.mark.parametrize("name", UNITS)
def test_unit_matches_numpy(sample, name):
    assert_same(UNITS[name], *sample[UNITS[name]])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 9))
def test_units_match_numpy_on_four_million_operands(bench, seed):
    for unit, (actual, expected) in outcomes(bench, stimulus(seed, 2**19)).items():
        assert_same(unit, actual, expected)
