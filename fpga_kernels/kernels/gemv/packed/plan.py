"""A packed GEMV on one design: its cost, and the host's part."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fpga_kernels.core.errors import InputError
from fpga_kernels.core.frames import offchip_bytes
from fpga_kernels.core.numbers import Array
from fpga_kernels.core.problem import Operands, Outputs, as_array
from fpga_kernels.core.signature import Bytes
from fpga_kernels.kernels.gemv.design import require_room
from fpga_kernels.kernels.gemv.packed import layout
from fpga_kernels.kernels.gemv.packed.design import PackedDesign, block_of
from fpga_kernels.kernels.gemv.problem import WEIGHTS, Gemv, matrix_sizes
from fpga_kernels.planning.cost import cost_of
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.plan import Buffer, Cost, Launch, Layout, Plan, Region


@dataclass(frozen=True)
class PackedPlan(Plan):
    problem: Gemv
    design: PackedDesign

    @property
    def designs(self) -> tuple[PackedDesign]:
        return (self.design,)

    @cached_property
    def cost(self) -> Cost:
        design = self.design
        roofline = roofline_cycles(self.problem, design, self.target)
        multipliers = design.lanes * design.stripes * design.batch
        return cost_of([(self.launch, 1)], self.target, roofline, multipliers)

    def lines(self) -> dict[str, str]:
        design, strips = self.design, self.design.sizes(self.problem).strips
        places = "ports" if design.bank_ports > 1 else "banks"
        each = f" from each of {design.stripes} {places}" if design.stripes > 1 else ""
        vectors = f", for {design.batch} vectors" if design.batch > 1 else ""
        shape = f"{design.depth} terms of {design.rows} sum{'s' * (design.rows > 1)}"
        return {"plan": f"{shape}{each}{vectors}, in {strips:,} strip{'s' * (strips > 1)}"}

    def adapted(self, arguments: Mapping[str, Any]) -> tuple[PackedPlan, Mapping[str, object]]:
        """Each call may have its own alpha, beta, a smaller batch and, unless fixed, any sizes."""
        operands = dict(arguments)
        changes = {name: operands.pop(name) for name in operands.keys() & {"alpha", "beta"}}
        if "a" in operands and not self.design.fixed:
            changes["n"], changes["m"] = matrix_sizes(as_array("a", operands["a"]))
        if "x" in operands:
            x = as_array("x", operands["x"])
            changes["batch"] = len(x) if x.ndim == 2 else None
        problem = replace(self.problem, **changes)
        if not self.design.serves(problem):
            raise InputError(f"{self.design.name} cannot take a {problem}; plan that one itself")
        if not problem.beta and "y" in operands:
            problem.result.checked("y", operands.pop("y"))
        require_room_for([problem], self.design, self.target)
        return replace(self, problem=problem), operands

    def tensors(self, operands: Operands) -> dict[str, Array]:
        problem, result = self.problem, self.problem.result
        old = operands.get("y") if result.limits else None
        if old is not None and abs(old.astype(np.int64)).max() > problem.headroom:
            raise InputError(f"y has values beyond ±{problem.headroom:,}, so int32 could overflow")
        room = np.empty(result.shape, result.number.dtype)
        return {**operands, **problem.by_rows(operands), "result": room}

    @cached_property
    def launch(self) -> Launch:
        problem, design = self.problem, self.design
        sizes, block = design.sizes(problem), block_of(problem)
        rows, stripe = (
            layout.stripe_rows(design, sizes),
            Layout(layout.stripe, (design, sizes, block)),
        )
        inputs: dict[str, Buffer | None] = {}
        for at, port in enumerate(design.a_banks):
            own = (range(at * rows, (at + 1) * rows),)
            a, *headers = (Region(name, own) for name in WEIGHTS if name in problem.weights)
            inputs[port] = Buffer(a, stripe, tuple(headers))
        y = Layout(layout.y_words, (design, sizes, problem.result.shape), layout.y_of)
        inputs["x"] = Buffer(Region("x"), Layout(layout.x_words, (design, block)))
        inputs["y_old"] = Buffer(Region("y"), y) if problem.beta else None
        scalars = {"reads_y": int(problem.beta != 0), "alpha": problem.alpha, "beta": problem.beta}
        return Launch(design, sizes._asdict() | scalars, inputs, {"y": Buffer(Region("result"), y)})

    def launches(self) -> Iterator[Launch]:
        yield self.launch

    def outputs(self, tensors: Operands) -> Outputs:
        return Outputs(tensors["result"])

    def packed(self, port: str, weights: Operands) -> Bytes:
        """The bytes of one stripe, from weights that have been checked."""
        buffer = self.launch.inputs[port]
        assert buffer
        return self.design.beat.encode(buffer.packed(self.problem.by_rows(weights))).reshape(-1)


def roofline_cycles(problem: Gemv, design: PackedDesign, target: Target) -> float:
    moving = problem.floor_bytes / target.bandwidth_bytes / design.banks
    return max(moving, problem.macs / (design.lanes * design.stripes * design.batch))


def vector_bytes(problem: Gemv, design: PackedDesign) -> tuple[int, int]:
    """Those of x and of y, with their padding."""
    sizes = design.sizes(problem)
    x_words, y_words = sizes.blocks * sizes.pieces * design.batch, sizes.strips * sizes.words
    x, y = (offchip_bytes(word, design.bus_bytes) for word in (design.x_word, design.y_word))
    return x_words * x, y_words * y


def first_bank_bytes(problems: Iterable[Gemv], design: PackedDesign) -> int:
    """The first bank holds its stripes of every matrix, and the vectors of one."""
    stripes_bytes, vectors_bytes = 0, 0
    for problem in problems:
        x_bytes, y_bytes = vector_bytes(problem, design)
        stripes_bytes += design.sizes(problem).beats * design.beat.bytes * design.bank_ports
        vectors_bytes = max(vectors_bytes, x_bytes + 2 * y_bytes)
    return stripes_bytes + vectors_bytes


def require_room_for(problems: list[Gemv], design: PackedDesign, target: Target) -> None:
    beats = max(design.sizes(problem).beats for problem in problems)
    require_room(design, target.device, first_bank_bytes(problems, design), beats)
