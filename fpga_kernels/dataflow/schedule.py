"""Give each node of an iteration its pipeline stage.

Nodes that must share a stage form a *unit*, and a unit of several nodes is combinational. Units go
as early as they can, which fixes the depth; then as late as that allows, so that wide words are
read just in time; then early again where that saves registers.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from fpga_kernels.core.errors import DependenceError, SubsetError
from fpga_kernels.dataflow import graph, operators
from fpga_kernels.dataflow.program import Buffer, Nest
from fpga_kernels.dataflow.values import Value

# Block RAM's output comes late in its cycle, so a register follows it.
LOAD_CYCLES = 2
SINKS = ("push", "store", "set", "update")


@dataclass(frozen=True)
class Schedule:
    stages: Mapping[Value, int]
    """Where each node takes its arguments. A node comes after its arguments here."""
    combinational: frozenset[Value]
    pop_stage: int
    last_stage: int
    """Where every push is."""


@dataclass(eq=False)
class _Unit:
    nodes: list[Value]
    stage: int = 0

    def __post_init__(self) -> None:
        self.args = list({a: None for n in self.nodes for a in n.args if a not in self.nodes})

    def has(self, *ops: str) -> bool:
        return any(node.op in ops for node in self.nodes)


@lru_cache(maxsize=1024)
def schedule(nest: Nest) -> Schedule:
    """Schedule a nest, or raise DependenceError if a buffer's word would be reused too soon."""
    scheduler = _Scheduler(nest)
    scheduler.place({})
    if late := scheduler.late_reads():
        scheduler.place(late)
    for load in scheduler.late_reads():
        buffer, store = scheduler.updated[load]
        cycles = scheduler.unit[store].stage - scheduler.unit[load].stage + 1
        raise DependenceError(
            f"{nest.label} takes {cycles} cycles from reading {buffer.name} to writing it, but"
            f" may reuse a word after {buffer.latency_cycles}; interleave more partial sums, or"
            " do less between the read and the write"
        )
    return scheduler.result()


class _Scheduler:
    def __init__(self, nest: Nest) -> None:
        self.nest = nest
        self.nodes = graph.iteration(nest)
        self.units = list(map(_Unit, graph.same_stage_groups(nest, self.nodes)))
        self.unit = {node: unit for unit in self.units for node in unit.nodes}
        self.cycles = {node: self._cycles(node) for node in self.nodes}
        self.users: dict[Value, list[_Unit]] = defaultdict(list)
        for unit in self.units:
            for arg in unit.args:
                self.users[arg].append(unit)
        stores = {self._buffer(node): node for node in self.nodes if node.op == "store"}
        loads = {self._buffer(node): node for node in self.nodes if node.op == "load"}
        self.updated = {loads[each]: (each, stores[each]) for each in loads if each in stores}
        self.pop_stage = self.last_stage = 0

    def _buffer(self, node: Value) -> Buffer:
        buffer = (self.nest.writes if node.op in SINKS else self.nest.reads)[node.attr].data
        assert isinstance(buffer, Buffer)
        return buffer

    def _cycles(self, node: Value) -> int:
        """From a node's stage to the first in which another unit may use it."""
        is_alone = len(self.unit[node].nodes) == 1
        if node.op == "load" and not is_alone:
            raise SubsetError(
                f"in {self.nest.label}, a counter, register or pop depends on itself through the"
                f" block RAM {self._buffer(node).name}; keep that in registers"
            )
        if node.op == "get":
            # A choice among registers has a wide select, and a multiplier may be what follows.
            return int(any(at.op != "const" for at in node.args))
        if node.op in ("counter", *SINKS):
            return 0
        if node.op == "load":
            return LOAD_CYCLES
        return operators.latency(node) if is_alone and node.op != "pop" else 1

    def place(self, earliest: Mapping[Value, int]) -> None:
        self.pop_stage = 0
        self._place_early(earliest)
        self.pop_stage = max((unit.stage for unit in self.units if unit.has("pop")), default=0)
        self._place_early(earliest)
        self._place_ends()
        self._pull_late()
        self._save_registers()
        # A write must not overtake the reads of its own and earlier iterations.
        for load, (_, store) in self.updated.items():
            self.unit[store].stage = max(self.unit[store].stage, self.unit[load].stage + 1)
        self._place_ends()

    def _place_early(self, earliest: Mapping[Value, int]) -> None:
        for unit in self.units:
            unit.stage = self._earliest(unit, earliest.get(unit.nodes[0], 0))

    def _earliest(self, unit: _Unit, least: int = 0) -> int:
        stage = max([least, *(self.unit[arg].stage + self.cycles[arg] for arg in unit.args)])
        return self.pop_stage if self._straddles(unit, stage) else stage

    def _straddles(self, unit: _Unit, stage: int) -> bool:
        """The stages on either side of the pops stall apart, and an operator has one enable."""
        return stage < self.pop_stage < stage + self.cycles[unit.nodes[0]]

    def _place_ends(self) -> None:
        self.last_stage = max((unit.stage + unit.has("pop") for unit in self.units), default=0)
        for unit in self.units:
            if unit.has("push"):
                unit.stage = self.last_stage

    def _pull_late(self) -> None:
        for unit in reversed(self.units):
            deadlines = [
                user.stage - self.cycles[node] for node in unit.nodes for user in self.users[node]
            ]
            if deadlines and not unit.has("pop", "index"):
                unit.stage = min(deadlines)
                if self._straddles(unit, unit.stage):
                    unit.stage = self.pop_stage - self.cycles[unit.nodes[0]]

    def _save_registers(self) -> None:
        for unit in self.units:
            freed = [arg for arg in unit.args if self._is_last_user(unit, arg)]
            results = [node for node in unit.nodes if self.users[node]]
            if not unit.has("pop", "push", "load") and _bits(freed) > _bits(results):
                unit.stage = self._earliest(unit)

    def _is_last_user(self, unit: _Unit, arg: Value) -> bool:
        return all(user is unit or user.stage < unit.stage for user in self.users[arg])

    def late_reads(self) -> dict[Value, int]:
        """Each read that comes too long before its buffer's write, and where it should be."""
        wanted = {
            load: self.unit[store].stage + 1 - buffer.latency_cycles
            for load, (buffer, store) in self.updated.items()
            if not self.nest.is_one_iteration
        }
        return {load: stage for load, stage in wanted.items() if self.unit[load].stage < stage}

    def result(self) -> Schedule:
        return Schedule(
            stages={node: self.unit[node].stage for node in self.nodes},
            combinational=frozenset(n for n in self.nodes if len(self.unit[n].nodes) > 1),
            pop_stage=self.pop_stage,
            last_stage=self.last_stage,
        )


def _bits(nodes: list[Value]) -> int:
    """What it takes to delay these for a cycle."""
    return sum(n.number.bits * n.lanes for n in nodes if n.op not in ("const", "scalar"))
