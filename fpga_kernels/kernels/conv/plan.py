"""A convolution on either engine: a launch for each L3 tile, and the buffers between them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from fpga_kernels.core.expressions import value_of
from fpga_kernels.core.numbers import Array
from fpga_kernels.core.problem import Operands, Outputs
from fpga_kernels.kernels.conv.channel_sums import CHANNEL_SUMS, SUMS_SO_FAR
from fpga_kernels.kernels.conv.contraction import Contraction
from fpga_kernels.kernels.conv.engine import Engine
from fpga_kernels.kernels.conv.epilogues.base import Epilogue
from fpga_kernels.kernels.conv.epilogues.floats import FloatEpilogue
from fpga_kernels.kernels.conv.epilogues.integers import IntegerEpilogue
from fpga_kernels.kernels.conv.launch_tiles import Kind, LaunchTile, LaunchTiles
from fpga_kernels.kernels.conv.tiling import Tiling
from fpga_kernels.planning import fit
from fpga_kernels.planning.cost import cost_of
from fpga_kernels.planning.plan import Buffer, Cost, Design, Launch, Layout, Plan, Region, in_step

E = TypeVar("E", bound=Engine)
S = TypeVar("S")
"""An engine's schedule: the loops of one launch."""


def bare_epilogue(engine: Engine) -> Epilogue:
    """What a launch does whose sums are not yet complete: it stores them as they are."""
    return FloatEpilogue(engine.accumulator) if engine.accumulator.is_float else IntegerEpilogue()


def agreed(launches: Sequence[Mapping[str, int | float]]) -> tuple[tuple[str, int], ...]:
    """The symbols that have one value in all launches, and so can be specialized."""
    return tuple(
        (name, value)
        for name, value in launches[0].items()
        if isinstance(value, int) and all(scalars[name] == value for scalars in launches)
    )


def side_inputs(
    engine: Engine, sides: Collection[str], buffer: Callable[..., Buffer]
) -> dict[str, Buffer | None]:
    """What each side port reads, if these tensors are on. `buffer` gives that of one tensor."""
    inputs: dict[str, Buffer | None] = {}
    for port, shared in engine.side_ports.items():
        read = {
            side.name: buffer(side.name, per_channel=side.per_channel)
            for side in shared
            if side.name in sides
        }
        inputs[port] = in_step(read) if read and len(shared) > 1 else read.get(port)
    return inputs


@dataclass(frozen=True)
class Run(Generic[E, S]):
    """What the launches of one kind share. `sides` names the side tensors that are switched on."""

    engine: E
    schedule: S
    sides: frozenset[str]
    scalars: Mapping[str, int | float]


class Layouts(NamedTuple):
    """Of an engine's result and of the side tensors like it; and of vectors of channels."""

    result: Layout
    channels: Layout


@dataclass(frozen=True)
class TiledPlan(Plan, Generic[E, S]):
    """An engine's subclass gives the loops of a launch, and the layouts of its tensors."""

    problem: Contraction
    engine: E
    """With its buffers as the budgets give them. `designs` has it as it is built."""
    tiling: Tiling
    tiles: LaunchTiles
    l3_bytes: int
    specialize: bool = False

    @abstractmethod
    def _schedule(self, kind: Kind, engine: E, sides: set[str]) -> tuple[S, dict[str, int]]:
        """A launch's loops, and the symbols that tell them to the hardware."""

    @abstractmethod
    def _trimmed(self, engine: E, schedules: Sequence[S]) -> E:
        """The engine with only the memory that these launches use."""

    @abstractmethod
    def _factors(self, tile: LaunchTile, schedule: S) -> tuple[list[Launch], dict[str, Buffer]]:
        """The buffers of the two tensors that are multiplied, after the launches that fill any."""

    @abstractmethod
    def _layouts(self, schedule: S) -> Layouts: ...

    @property
    def multiplications(self) -> int:
        return self.problem.macs

    @property
    def drawn_tiling(self) -> Tiling | None:
        """A gradient's tiles are not drawn, since their axes are not those of its result."""
        return None if self.tiles.sums_pixels else self.tiling

    @cached_property
    def designs(self) -> tuple[Design, ...]:
        engines = (self._engines[closes] for closes in sorted(self._engines, reverse=True))
        return tuple(dict.fromkeys([*engines, *(launch.design for launch, _ in self._samples)]))

    @cached_property
    def cost(self) -> Cost:
        multipliers, bandwidth = self.engine.p * self.engine.v, self.target.bandwidth_bytes
        roofline = max(self.multiplications / multipliers, self.problem.floor_bytes / bandwidth)
        return cost_of(self._samples, self.target, roofline, multipliers)

    def excess(self) -> list[fit.Demand]:
        """What its designs need beyond the device's limits."""
        programs = (design.program for design in self.designs)
        return fit.excess(programs, self.target.device, engines=self.engine.engines)

    def lines(self) -> dict[str, str]:
        engine, tiling = self.engine, self.tiling
        l1_bytes, l2_bytes = self._engines[True].level_bytes()
        l3_bytes = max(self._held_bytes(tile) for tile, _ in self.tiles.kinds.values())
        launches = sum(count for _, count in self._samples)
        doubled = ", ".join(engine.double_buffered) or "nothing"
        return {
            "array": f"{engine.p}×{engine.v}, double buffering {doubled}",
            "tiles": "batch x height x width x cin x cout",
            "L1": f"{tiling.l1} in {l1_bytes:,} bytes",
            "L2": f"{tiling.l2} in {l2_bytes:,} bytes",
            "L3": f"{tiling.l3} in {l3_bytes:,} bytes, {launches:,} launch"
            + ("es" if launches > 1 else ""),
        }

    def tensors(self, operands: Operands) -> dict[str, Array]:
        """In NHWC and HWIO, with the last axis split into (group, channel)."""
        problem, engine, groups = self.problem, self.engine, self.problem.geometry.groups
        plain = problem.plain(operands)
        plain["y"] = np.empty(problem.plain_shape, problem.result.number.dtype)
        if engine.adds_partial:
            plain["partial"] = np.empty(problem.plain_shape, engine.accumulator.dtype)
        if engine.circuit.channel_sums:
            plain[CHANNEL_SUMS] = np.zeros(problem.geometry.cout, np.float32)
        return {
            name: values.reshape(*values.shape[:-1], groups, values.shape[-1] // groups)
            for name, values in plain.items()
        }

    def launches(self) -> Iterator[Launch]:
        return (launch for tile in self.tiles for launch in self._launches_of(tile))

    def outputs(self, tensors: Operands) -> Outputs:
        y = self.problem.result_layout.pack(tensors["y"].reshape(self.problem.plain_shape))
        sums = (
            {CHANNEL_SUMS: tensors[CHANNEL_SUMS].ravel()}
            if self.engine.circuit.channel_sums
            else {}
        )
        return Outputs(np.ascontiguousarray(y), sums)

    def _launches_of(self, tile: LaunchTile) -> list[Launch]:
        run, engine = self._runs[tile.kind], self._engines[tile.kind.closes]
        earlier, factors = self._factors(tile, run.schedule)
        layouts, result = self._layouts(run.schedule), tile.w if self.tiles.sums_pixels else tile.y

        def buffer(name: str, *, per_channel: bool = False) -> Buffer:
            if per_channel:
                return Buffer(Region(name, result[-2:]), layouts.channels)
            return Buffer(Region(name, result), layouts.result)

        inputs = {**factors, **side_inputs(engine, run.sides, buffer), "table": None}
        outputs = {"y": buffer("y" if tile.kind.closes else "partial")}
        if engine.circuit.channel_sums:
            inputs[SUMS_SO_FAR] = outputs[CHANNEL_SUMS] = buffer(CHANNEL_SUMS, per_channel=True)
        return [*earlier, Launch(engine, run.scalars, inputs, outputs, tile.engine)]

    def _held_bytes(self, tile: LaunchTile) -> int:
        """The off-chip arrays of a tile's launches."""
        sizes = {
            array.name: array.word.bytes * int(value_of(array.words, launch.scalars))
            for launch in self._launches_of(tile)
            for array in launch.design.program.offchip
            if launch.inputs.get(array.tensor, True)
        }
        return sum(sizes.values())

    @cached_property
    def _samples(self) -> list[tuple[Launch, int]]:
        return [
            (launch, count)
            for tile, count in self.tiles.samples
            for launch in self._launches_of(tile)
        ]

    @cached_property
    def _runs(self) -> dict[Kind, Run[E, S]]:
        return {kind: self._run(kind) for kind in self.tiles.kinds}

    def _run(self, kind: Kind) -> Run[E, S]:
        engine, epilogue = self.engine, self.problem.epilogue
        sides = self.problem.side_names | (set() if kind.opens else {"partial"})
        if not kind.closes:
            sides -= {side.name for side in epilogue.sides}
            epilogue = bare_epilogue(engine)
            engine = replace(engine, circuit=epilogue.circuit())
        schedule, symbols = self._schedule(kind, engine, sides)
        scalars = {**symbols, **engine.switches(sides), **epilogue.settings}
        return Run(engine, schedule, frozenset(sides), scalars)

    @cached_property
    def _engines(self) -> dict[bool, E]:
        """The engine of launches that complete their sums, and of those that do not."""
        found = {}
        for closes in {kind.closes for kind in self._runs}:
            runs = [run for kind, run in self._runs.items() if kind.closes == closes]
            found[closes] = runs[0].engine
            if self.specialize:
                trimmed = self._trimmed(runs[0].engine, [run.schedule for run in runs])
                found[closes] = replace(trimmed, fixed=agreed([run.scalars for run in runs]))
        return found
