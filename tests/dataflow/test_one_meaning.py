"""Random datapaths mean the same in Xilinx C++, Intel OpenCL, our RTL and NumPy.

A seed gives one kernel with many expressions, since a build costs far more than a run.
"""

import inspect
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from support.datapath_reference import assert_same, evaluate, from_bits
from support.random_datapaths import PURE_OPS, Expressions, operands

from fpga_kernels import Kernel
from fpga_kernels.core.numbers import FLOAT32, FLOAT64, INT32, UINT64, unsigned
from fpga_kernels.dataflow import values as dp
from fpga_kernels.emulation import cache, hardware, software

ROWS = 2000
TENSORS = {"raw": UINT64[4], "singles": FLOAT32[4], "doubles": FLOAT64[2]}
SCALARS = {"rows": ROWS, "bias": -123456789}
TARGETS = ("xilinx", "intel", "rtl")
QUICK = [(0, 64, "xilinx"), (0, 64, "intel"), (284, 16, "rtl")]
"""Seed, lanes of results, and target. RTL builds slowly, so its kernel is smaller."""
THOROUGH = [(seed, 64, target) for seed in range(1, 5) for target in TARGETS]


class RandomKernel:
    """Readers feed `compute`, whose results `write` lays side by side as 64-bit patterns."""

    def __init__(self, seed, lanes):
        self.seed, self.result = seed, UINT64[lanes]
        self.kernel = kernel = Kernel(f"random_{seed}_{lanes}")
        self.rows = kernel.symbol("rows")
        streams = {name: self.add_reader(name, word) for name, word in TENSORS.items()}
        results = self.add_compute(streams)
        y = kernel.output("y", self.result, self.rows)
        with kernel.element("write") as pe, pe.nest("write", i=self.rows) as (i,):
            y[i] = dp.concat(widened(stream.pop()) for stream in results)
        self.sdfg = kernel.finish()

    def add_reader(self, name, word):
        tensor = self.kernel.input(name, word, self.rows)
        stream = self.kernel.stream(f"{name}_words", word)
        with self.kernel.element(f"read_{name}") as pe, pe.nest("read", i=self.rows) as (i,):
            stream.push(tensor[i])
        return stream

    def add_compute(self, streams):
        kernel = self.kernel
        with kernel.element("compute") as pe, pe.nest("compute", i=self.rows) as (i,):
            self.inputs = {name: stream.pop() for name, stream in streams.items()}
            counter = pe.counter("count", highest=63)
            pe.update(counter, dp.where(counter < 50, counter + 7, counter ^ 53))
            self.scalars = [dp.index(self.rows - 3 * i), counter, kernel.scalar("bias", INT32)]
            scalars = dp.concat(value.to(UINT64) for value in self.scalars)
            sources = [*self.inputs.values(), self.inputs["raw"], scalars]
            self.roots = Expressions(self.seed, sources).fill(self.result.lanes)
            # A few cross a stream in their own format, to try how odd words are stored.
            words = [*self.roots[:4], dp.concat(map(widened, self.roots[4:]))]
            results = [kernel.stream(f"result{k}", word.word, 4) for k, word in enumerate(words)]
            for stream, word in zip(results, words, strict=True):
                stream.push(word)
        return results

    def expected(self, tensors):
        counts = [0]
        while len(counts) < ROWS:
            counts.append(counts[-1] + 7 if counts[-1] < 50 else counts[-1] ^ 53)
        leaves = {self.inputs[name]: array for name, array in tensors.items()}
        columns = [ROWS - 3 * np.arange(ROWS), counts, [SCALARS["bias"]] * ROWS]
        for leaf, column in zip(self.scalars, columns, strict=True):
            leaves[leaf] = np.array(column, leaf.number.dtype)[:, None]
        return evaluate(self.roots, leaves)

    def launch(self, executable, tensors):
        rows = {name: TENSORS[name].encode(array) for name, array in tensors.items()}
        rows["y"] = np.zeros((ROWS, self.result.bytes), np.uint8)
        arrays = {
            port.name: rows[port.tensor][:, port.offset_bytes :][:, : port.word_bytes]
            for port in executable.signature.ports
        }
        executable.launch(arrays, SCALARS)
        ends = np.cumsum([root.lanes for root in self.roots])
        return np.split(self.result.decode(rows["y"]), ends[:-1], axis=1)


def widened(value):
    """Integers keep their sign, which shows one that was not wrapped to its width."""
    return (value.bits_as(unsigned(value.number.bits)) if value.number.is_float else value).to(
        UINT64
    )


def build(design, target):
    # The cache knows our package's source, but not the tests' own.
    authors = [Path(file).read_bytes() for file in (__file__, inspect.getfile(Expressions))]
    key = cache.digest([design.sdfg.name, *authors])
    if target == "rtl":
        stalling = hardware.Simulation(1024, 8, stall_seed=design.seed)
        return hardware.build(key, lambda: design.sdfg, stalling)
    return software.build(key, lambda: design.sdfg, target)


@pytest.mark.parametrize(
    ("seed", "lanes", "target"),
    [*QUICK, *(pytest.param(*case, marks=pytest.mark.slow) for case in THOROUGH)],
)
def test_target_agrees_with_numpy(seed, lanes, target):
    design, rng = RandomKernel(seed, lanes), np.random.default_rng(seed)
    tensors = {name: operands(rng, word, ROWS) for name, word in TENSORS.items()}
    with closing(build(design, target)) as executable:
        results = design.launch(executable, tensors)
    for root, bits, expected in zip(design.roots, results, design.expected(tensors), strict=True):
        assert_same(root, from_bits(bits, root.number), expected)
        if not root.number.is_float:
            np.testing.assert_array_equal(bits, expected.astype(np.uint64), repr(root))


@pytest.mark.parametrize(("seed", "lanes"), sorted({case[:2] for case in QUICK}))
def test_quick_kernels_have_every_operation(seed, lanes):
    ops = {node.op for node in dp.in_order(RandomKernel(seed, lanes).roots)}
    assert ops == PURE_OPS | {"input", "index", "counter", "scalar"}
