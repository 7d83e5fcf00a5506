"""The hardware of one nest: a pipeline that takes an iteration in every cycle.

A full output stalls every stage. An empty input stalls only the stages up to the pops, and lets
bubbles into the rest, so that earlier iterations still deliver their words.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.hdl import Value as Bits

from fpga_kernels.dataflow.operators import latency
from fpga_kernels.dataflow.program import Buffer, Nest
from fpga_kernels.dataflow.schedule import schedule
from fpga_kernels.dataflow.values import Value
from fpga_kernels.rtl import operators
from fpga_kernels.rtl.invariants import Scope
from fpga_kernels.rtl.logic import any_of, resized, wire
from fpga_kernels.rtl.loop_counter import LoopCounter
from fpga_kernels.rtl.operators import Lanes
from fpga_kernels.rtl.storage import BlockRam, Queue, RegisterFile, split


@dataclass(frozen=True)
class Storage:
    """All that a nest can reach, by name."""

    queues: Mapping[str, Queue]
    rams: Mapping[str, BlockRam]
    registers: Mapping[str, RegisterFile]
    strays: Mapping[str, list[Bits]]
    """For each buffer, a list to take the flags of accesses that are out of bounds."""


@dataclass
class _Result:
    """A node's lanes in the stage `born`, and in as many later stages as have been asked for."""

    born: int
    copies: list[Lanes]
    is_steady: bool = False
    """Whether it is the same for every iteration in flight, and so needs no delay."""


class Pipeline:
    """A nest, added to `m`. Its element drives `accepts` from `has_room` and the other nests.

    Unless it `is_counted`, it has no loops, and offers an iteration after each `loops.starts`.
    """

    def __init__(
        self, m: Module, nest: Nest, scope: Scope, storage: Storage, *, is_counted: bool = True
    ) -> None:
        self._m, self._nest, self._scope, self._storage = m, nest, scope, storage
        self._schedule = schedule(nest)
        self.loops = LoopCounter(m, nest.label, scope, nest.ranges if is_counted else ())
        self.accepts = self._flag("accepts")
        self.running = self._flag("running")
        self.starved = self._flag("starved")
        self.blocked = self._flag("blocked")
        self._back_moves = wire(m, ~self.blocked, f"{nest.label}_back_moves")
        self._front_moves = wire(m, ~self.blocked & ~self.starved, f"{nest.label}_front_moves")
        self._valid = self._valid_flags()

        self._drains = nest.has_state
        self.has_room = ~self.running if self._drains else self.loops.is_free
        m.d.comb += self.loops.loads.eq(self.has_room)
        m.d.comb += self.loops.advances.eq(self._front_moves if is_counted else 1)
        self.moves = self._fires(0)

        self._results: dict[Value, _Result] = {}
        self._counters: dict[str, Signal] = {}
        self._starves: list[Bits] = []
        self._blocks: list[Bits] = []
        for node, stage in self._schedule.stages.items():
            self._lower(node, stage)
        m.d.comb += [self.starved.eq(any_of(self._starves)), self.blocked.eq(any_of(self._blocks))]

    def _flag(self, name: str) -> Signal:
        return Signal(name=f"{self._nest.label}_{name}")

    def _valid_flags(self) -> list[Bits]:
        """Whether each stage holds an iteration."""
        m, valid = self._m, [self.loops.valid]
        for stage in range(self._schedule.last_stage):
            valid.append(self._flag(f"valid_{stage + 1}"))
            is_bubble = self.starved if stage == self._schedule.pop_stage else Const(0)
            with m.If(self._enable(stage)):
                m.d.sync += valid[-1].eq(valid[stage] & ~is_bubble)
        remains = [self.loops.starts, ~self.loops.is_free, self.blocked, *valid[:-1]]
        m.d.sync += self.running.eq(any_of(remains))
        return valid

    def _enable(self, stage: int) -> Bits:
        """The clock enable of the registers that end a stage."""
        return self._front_moves if stage < self._schedule.pop_stage else self._back_moves

    def _fires(self, stage: int) -> Bits:
        """Whether an iteration leaves a stage, and so has its effects there."""
        moves = self._front_moves if stage <= self._schedule.pop_stage else self._back_moves
        return self._valid[stage] & moves

    def _at(self, node: Value, stage: int) -> Lanes:
        result = self._results[node]
        if result.is_steady:
            return result.copies[0]
        for earlier in range(result.born + len(result.copies) - 1, stage):
            word = Cat(result.copies[-1])
            delayed = Signal(len(word), name=f"{node.op}_at_{earlier + 1}", reset_less=True)
            with self._m.If(self._enable(earlier)):
                self._m.d.sync += delayed.eq(word)
            result.copies.append(split(delayed, node.word))
        return result.copies[stage - result.born]

    def _lower(self, node: Value, stage: int) -> None:
        args = [self._at(arg, stage) for arg in node.args]
        lower: Callable[[Value, int, list[Lanes]], _Result | None]
        lower = getattr(self, f"_on_{node.op}", self._on_operator)
        if result := lower(node, stage, args):
            self._results[node] = result

    def _on_operator(self, node: Value, stage: int, args: list[Lanes]) -> _Result:
        is_steady = all(self._results[arg].is_steady for arg in node.args)
        cycles = latency(node)
        if cycles == 0:
            return _Result(stage, [operators.lower_now(node, args)], is_steady)
        if node in self._schedule.combinational:
            lanes = [wire(self._m, lane, node.op) for lane in operators.lower_now(node, args)]
            return _Result(stage, [lanes])
        lanes = operators.lower(self._m, node, args, self._enable(stage))
        return _Result(stage + cycles, [lanes], is_steady)

    def _on_scalar(self, node: Value, stage: int, _args: list[Lanes]) -> _Result:
        return _Result(stage, [split(self._scope.arguments[node.attr], node.word)], is_steady=True)

    def _on_index(self, node: Value, _stage: int, _args: list[Lanes]) -> _Result:
        varies = node.attr.names & {span.name for span in self._nest.ranges}
        is_steady = not varies and (self._drains or self._scope.is_fixed(node.attr))
        return _Result(0, [[resized(self.loops.follow(node.attr), 32)]], is_steady)

    def _on_counter(self, node: Value, stage: int, _args: list[Lanes]) -> _Result:
        counter = Signal(node.number.bits, name=node.attr, reset_less=True)
        self._counters[node.attr] = counter
        return _Result(stage, [[counter]])

    def _on_update(self, node: Value, stage: int, args: list[Lanes]) -> None:
        counter, first = self._counters[node.attr], self._nest.counters[node.attr]
        first_value = self.loops.first(first)
        with self._m.If(self.loops.loads):
            self._m.d.sync += counter.eq(first_value)
        with self._m.Elif(self._fires(stage)):
            self._m.d.sync += counter.eq(args[0][0])

    def _on_pop(self, node: Value, stage: int, args: list[Lanes]) -> _Result:
        queue, [[guard]] = self._storage.queues[self._nest.reads[node.attr].data.name], args
        queue.pops.use(owns=self.running, fires=self._fires(stage) & guard)
        starves = self._valid[stage] & guard & ~queue.fifo.has_word
        self._starves.append(starves)
        queue.starves.append(starves)
        word = queue.fifo.head
        if not node.args[0].is_constant(1):
            word = wire(self._m, Mux(guard, word, 0), node.attr)
        return _Result(stage, [queue.unpacked(word)])

    def _on_push(self, node: Value, stage: int, args: list[Lanes]) -> None:
        queue, [[guard], lanes] = self._storage.queues[self._nest.writes[node.attr].data.name], args
        queue.pushes.use(queue.packed(lanes), owns=self.running, fires=self._fires(stage) & guard)
        blocks = self._valid[stage] & guard & ~queue.fifo.has_room
        self._blocks.append(blocks)
        queue.blocks.append(blocks)

    def _on_load(self, node: Value, stage: int, args: list[Lanes]) -> _Result:
        buffer = self._nest.reads[node.attr].data
        ram, [address] = self._storage.rams[buffer.name], self._indices(buffer, stage, args)
        ram.reads.use(address, owns=self.running, fires=self._fires(stage))
        return _Result(stage + 1, [split(ram.read_word, node.word)])

    def _on_store(self, node: Value, stage: int, args: list[Lanes]) -> None:
        buffer = self._nest.writes[node.attr].data
        ram, [address] = self._storage.rams[buffer.name], self._indices(buffer, stage, args[:-1])
        ram.writes.use(address, Cat(args[-1]), owns=self.running, fires=self._fires(stage))

    def _on_get(self, node: Value, stage: int, args: list[Lanes]) -> _Result:
        buffer = self._nest.reads[node.attr].data
        file, indices = self._storage.registers[buffer.name], self._indices(buffer, stage, args)
        word = wire(self._m, file.get(indices), node.attr)
        return _Result(stage, [split(word, node.word)])

    def _on_set(self, node: Value, stage: int, args: list[Lanes]) -> None:
        buffer = self._nest.writes[node.attr].data
        indices = self._indices(buffer, stage, args[:-1])
        word = wire(self._m, Cat(args[-1]), node.attr)
        file = self._storage.registers[buffer.name]
        file.set(indices, word, owns=self.running, fires=self._fires(stage))

    def _indices(self, buffer: object, stage: int, args: list[Lanes]) -> list[Bits]:
        """The bits of each index that a buffer decodes. Only emulation looks at the rest."""
        assert isinstance(buffer, Buffer)
        indices = []
        for [index], extent in zip(args, buffer.shape, strict=True):
            if not isinstance(index, Const):
                self._storage.strays[buffer.name].append(self._valid[stage] & (index >= extent))
                index = index[: max(1, (extent - 1).bit_length())]
            indices.append(index)
        return indices
