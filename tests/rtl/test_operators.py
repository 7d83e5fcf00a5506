"""Each operator's meaning, latency and count of multipliers."""

import itertools

import numpy as np
import pytest
from amaranth.hdl import Signal
from support.datapath_reference import assert_same, evaluate
from support.operator_bench import Bench
from support.random_datapaths import operands

from fpga_kernels import SubsetError
from fpga_kernels.core.numbers import (
    FLOAT32,
    FLOAT64,
    INT4,
    INT8,
    INT32,
    INT64,
    UINT4,
    UINT8,
    UINT32,
    UINT64,
    signed,
    unsigned,
)
from fpga_kernels.dataflow import values as dp
from fpga_kernels.dataflow.operators import latency
from fpga_kernels.rtl import operators


def leaf(word, name="x"):
    return dp.node("input", word, attr=name)


def check(folder, roots, arrays):
    results = Bench(folder, list(arrays), roots).compile().run(arrays)
    for root, actual, expected in zip(roots, results, evaluate(roots, arrays), strict=True):
        assert_same(root, actual, expected)


def paired_products(x, formats):
    vector = dp.concat([x[1], x[2], x[0]])
    return [x[0].to(a).times(vector.to(b)) for a, b in formats]


def test_paired_wide_and_constant_products(tmp_path):
    x, small = leaf(UINT64[2]), leaf(UINT8[3])
    roots = paired_products(small, [(INT4, INT4), (unsigned(5), signed(5))])
    formats = [(signed(18), unsigned(18)), (signed(19), signed(18)), (UINT32, UINT32)]
    roots += [x[0].to(a).times(x[1].to(b)) for a, b in formats]
    roots += [x[0].to(number) * x[1].to(number) for number in (INT32, INT64)]
    roots += [x[0].to(INT8).to(UINT32).to(INT64) * x[1].to(UINT8).to(INT64)]
    roots += [x[0].to(INT32) * k for k in (-1, 2, -8, 3, -5, 0x55555555, -(2**31))]
    roots += [x[0].to(UINT8).times(dp.constant(k, INT8)) for k in (0, 127, -128)]
    # Modulo 16, these are all the operands of an int4 pair.
    triples = np.array(list(itertools.product(range(12, 28), repeat=3)), np.uint8)
    wide = operands(np.random.default_rng(0), x.word, len(triples))
    check(tmp_path, roots, {x: wide, small: triples})


@pytest.mark.slow
def test_paired_products_are_exact_for_all_operands(tmp_path):
    x = leaf(UINT8[3])
    numbers = [INT4, UINT4, signed(5), unsigned(5), signed(1)]
    roots = paired_products(x, itertools.product(numbers, repeat=2))
    check(tmp_path, roots, {x: np.array(list(itertools.product(range(32), repeat=3)), np.uint8)})


def product(a, b):
    return leaf(a, "a").times(leaf(b, "b"))


@pytest.mark.parametrize(
    ("root", "multipliers"),
    [
        (product(INT4[1], INT4[8]), 4),
        (product(signed(5)[3], unsigned(5)[1]), 2),
        (dp.broadcast(leaf(INT4[1]), 4).to(INT32) * leaf(INT4[4]).to(INT32), 2),
        (product(signed(9)[1], INT8[4]), 4),
        (leaf(INT32[1]) * 1234567, 0),
        (leaf(FLOAT32[1]) * -0.25, 0),
        (leaf(FLOAT32[1], "a") * leaf(FLOAT32[1], "b"), 4),
        (leaf(FLOAT64[1], "a") * leaf(FLOAT64[1], "b"), 9),
    ],
    ids=repr,
)
def test_yosys_counts_the_promised_multipliers(tmp_path, root, multipliers):
    leaves = [node for node in dp.in_order([root]) if node.op == "input"]
    assert Bench(tmp_path, leaves, [root]).multipliers() == multipliers


def test_wiring_is_free_and_logic_is_not():
    x = leaf(INT32[2])
    wiring = [x.to(INT8), x[1], x >> 3, x << 3, x * 4, x.bits_as(FLOAT32), dp.concat([x, x])]
    logic = [x + 1, x & 3, x < 0, x >> x, x * 3, x * x, dp.where(x < 0, x, 1), x.to(FLOAT32)]
    assert [latency(node) for node in wiring] == [0] * len(wiring)
    assert min(map(latency, logic)) == 1


def test_float_arithmetic_has_no_combinational_form():
    x = leaf(FLOAT32[1])
    with pytest.raises(SubsetError, match="several cycles"):
        operators.lower_now(x + x, [[Signal(32)]] * 2)
