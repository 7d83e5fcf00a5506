"""A planned GEMV: what it costs, and the host's part."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from fpga_kernels.core.frames import beat_of, beats_in, offchip_bytes
from fpga_kernels.core.numbers import Array
from fpga_kernels.core.problem import Operands, Outputs, as_array
from fpga_kernels.core.sizes import ceil_div
from fpga_kernels.kernels.gemv.design import GemvDesign, require_room
from fpga_kernels.kernels.gemv.inputs import ROW_TILE
from fpga_kernels.kernels.gemv.problem import Gemv, matrix_sizes
from fpga_kernels.planning.cost import cost_of
from fpga_kernels.planning.plan import Buffer, Cost, Launch, Layout, Plan, Region


@dataclass(frozen=True)
class GemvPlan(Plan):
    problem: Gemv
    design: GemvDesign
    budget_bytes: int = field(default=0, compare=False, repr=False)
    """The on-chip budget that gave its strips."""

    @property
    def designs(self) -> tuple[GemvDesign]:
        return (self.design,)

    @cached_property
    def cost(self) -> Cost:
        problem, lanes, target = self.problem, self.design.word.lanes, self.target
        moving_cycles = problem.floor_bytes / target.bandwidth_bytes / self.design.banks
        port_lanes = beat_of(problem.number[self.design.lanes], self.design.bus_bytes).lanes
        multiplying_cycles = problem.macs / min(lanes, port_lanes * self.design.banks)
        launches = [(launch, 1) for launch in self.launches()]
        return cost_of(launches, target, max(moving_cycles, multiplying_cycles), lanes)

    def lines(self) -> dict[str, str]:
        design = self.design
        banks = f" from each of {design.banks} banks" if design.banks > 1 else ""
        strips = f"{design.strips:,} strip{'s' if design.strips > 1 else ''}"
        ways = f", {design.ways} partial sums" if design.ways > 1 else ""
        columns = design.strip_words * design.word.lanes
        return {"plan": f"{design.lanes} lanes{banks}, {strips} of {columns:,} columns{ways}"}

    def adapted(self, arguments: Mapping[str, Any]) -> tuple["GemvPlan", Mapping[str, object]]:
        """Each call may have its own alpha, beta and, unless it is specialized, M."""
        operands = dict(arguments)
        factors = operands.keys() & {"alpha", "beta"}
        changes = {name: operands.pop(name) for name in factors}
        if "a" in operands and self.design.m is None:
            changes["m"] = matrix_sizes(as_array("a", operands["a"]))[1]
        problem = replace(self.problem, **changes)
        if not problem.beta and "y" in operands:
            problem.result.checked("y", operands.pop("y"))
        plan = replace(self, problem=problem)
        plan.require_room()
        return plan, operands

    def require_room(self) -> None:
        design, rows, word = self.design, self.problem.m, self.design.number[self.design.lanes]
        word_beats = beats_in(word, beat_of(word, design.bus_bytes))
        beats = (rows + ROW_TILE) * design.row_words * word_beats
        require_room(design, self.target.device, first_bank_bytes(design, rows), beats)

    def tensors(self, operands: Operands) -> dict[str, Array]:
        result = self.problem.result
        return {**operands, "result": np.empty(result.shape, result.number.dtype)}

    def launches(self) -> Iterator[Launch]:
        problem, design = self.problem, self.design
        columns = design.row_words * design.word.lanes
        x_size, y_size = (problem.m, columns) if design.transpose else (columns, problem.m)
        y = Layout(_widened, (problem.result.shape[0], y_size), _narrowed)
        inputs: dict[str, Buffer | None] = {
            name: Buffer(Region("a"), Layout(_stripe, (design, bank)))
            for bank, name in enumerate(design.a_banks)
        }
        inputs["x"] = Buffer(Region("x"), Layout(_widened, (problem.terms, x_size)))
        inputs["y_old"] = Buffer(Region("y"), y) if problem.beta else None
        scalars = {
            "M": problem.m,
            "row_groups": ceil_div(problem.m, design.ways if design.transpose else ROW_TILE),
            "reads_y": int(problem.beta != 0),
            "alpha": problem.alpha,
            "beta": problem.beta,
        }
        yield Launch(design, scalars, inputs, {"y": Buffer(Region("result"), y)})

    def outputs(self, tensors: Operands) -> Outputs:
        return Outputs(tensors["result"])


def first_bank_bytes(design: GemvDesign, rows: int) -> int:
    """The first bank holds its stripe of A, and the vectors."""
    stripe_bytes, row_bytes = (
        design.row_words * offchip_bytes(word, design.bus_bytes)
        for word in (design.number[design.lanes], design.word)
    )
    column_bytes = rows * design.number[1].bytes
    y_bytes = row_bytes if design.transpose else column_bytes
    return rows * stripe_bytes + row_bytes + column_bytes + y_bytes


def _stripe(design: GemvDesign, bank: int, a: Array) -> Array:
    """A bank's lanes of every word of A, row-major, with each row padded to whole strips."""
    stride, first = design.word.lanes, bank * design.lanes
    if a.shape[1] == design.row_words * stride:
        return a.reshape(len(a), -1, stride)[:, :, first : first + design.lanes]
    stripe = np.zeros((len(a), design.row_words, design.lanes), a.dtype)
    whole_words, tail = divmod(a.shape[1], stride)
    head = a[:, : whole_words * stride].reshape(len(a), whole_words, stride)
    stripe[:, :whole_words] = head[:, :, first : first + design.lanes]
    if tail > first:
        rest = a[:, whole_words * stride + first :][:, : design.lanes]
        stripe[:, whole_words, : rest.shape[1]] = rest
    return stripe


def _widened(size: int, stored_size: int, vector: Array) -> Array:
    return np.pad(vector, (0, stored_size - size))


def _narrowed(size: int, _stored_size: int, words: Array) -> Array:
    return words.ravel()[:size]
