"""Runs datapath expressions through `rtl.operators` alone, in CXXRTL, with random stalls."""

import json
import subprocess
from pathlib import Path

import numpy as np
from amaranth.hdl import Cat, Const, Module, Signal
from support.datapath_reference import from_bits, to_bits

from fpga_kernels.dataflow.operators import latency
from fpga_kernels.dataflow.values import in_order
from fpga_kernels.rtl import operators, yosys
from fpga_kernels.rtl.stages import Stages
from fpga_kernels.rtl.units import to_rtlil


class Bench:
    """A pipeline from the leaves to the roots. Each lane has 64 bits of the port `x` or `y`."""

    def __init__(self, folder, leaves, roots):
        self._folder, self._leaves, self._roots = folder, leaves, roots
        m, enable = Module(), Signal(name="enable")
        stages = Stages(m, enable)
        x = Signal(64 * sum(leaf.lanes for leaf in leaves), name="x")
        y = Signal(64 * sum(root.lanes for root in roots), name="y")
        fields = (x.word_select(index, 64) for index in range(len(x) // 64))
        lanes = {
            leaf: [stages.delay(next(fields)[: leaf.number.bits]) for _ in range(leaf.lanes)]
            for leaf in leaves
        }
        ready = dict.fromkeys(leaves, 1)

        def at(cycle, node):
            wait = 0 if node.op == "const" else cycle - ready[node]
            return [stages.delay(lane, wait) for lane in lanes[node]]

        for node in in_order(roots):
            if node not in lanes:
                start = max((ready[arg] for arg in node.args), default=0)
                lanes[node] = operators.lower(m, node, [at(start, a) for a in node.args], enable)
                ready[node] = start + latency(node)
                assert [len(lane) for lane in lanes[node]] == [node.number.bits] * node.lanes
        self._cycles = [ready[root] for root in roots for _ in range(root.lanes)]
        outputs = (lane for root in roots for lane in lanes[root])
        m.d.comb += y.eq(Cat(Cat(lane, Const(0, 64 - len(lane))) for lane in outputs))
        (folder / "bench.il").write_text(to_rtlil(m, ports=[enable, x, y], emit_src=False))

    def multipliers(self):
        """How many 18x18 multipliers Yosys takes for an ECP5."""
        script = ["synth_ecp5 -top top -run :map_ram", "tee -q -o cells.json stat -json"]
        yosys.run(["read_rtlil bench.il", *script], self._folder)
        cells = json.loads((self._folder / "cells.json").read_text())["design"]
        return cells["num_cells_by_type"].get("MULT18X18D", 0)

    def compile(self, optimisation="-O0"):
        yosys.run(["read_rtlil bench.il", *yosys.TO_CXXRTL], self._folder)
        runtime = yosys.package_folder() / "share/include/backends/cxxrtl/runtime"
        source = Path(__file__).with_suffix(".cpp")
        command = ["c++", "-std=c++17", optimisation, "-I.", f"-I{runtime}", source, "-o", "bench"]
        subprocess.run(command, cwd=self._folder, check=True)
        return self

    def run(self, arrays):
        """The array of each root, given a mapping from each leaf to its array."""
        x = np.hstack([to_bits(arrays[leaf], leaf.number) for leaf in self._leaves])
        fed = np.pad(x, ((0, max(self._cycles)), (0, 0))).tobytes()
        done = subprocess.run(self._folder / "bench", input=fed, capture_output=True, check=True)
        y = np.frombuffer(done.stdout, np.uint64).reshape(-1, len(self._cycles))
        columns = (y[late : late + len(x), index] for index, late in enumerate(self._cycles))
        return [
            from_bits(np.stack([next(columns) for _ in range(root.lanes)], axis=1), root.number)
            for root in self._roots
        ]
