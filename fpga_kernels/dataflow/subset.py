"""Read an SDFG into a `Program`, refusing whatever some target could not take."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NoReturn

import dace
from dace.sdfg.state import ControlFlowRegion, LoopRegion

from fpga_kernels.core.errors import SubsetError
from fpga_kernels.core.expressions import Size, symbol
from fpga_kernels.core.formulas import as_constant, as_size
from fpga_kernels.core.intervals import Bounds, Interval
from fpga_kernels.core.numbers import Word
from fpga_kernels.dataflow import rules
from fpga_kernels.dataflow.node import DEVICE_SUFFIX, DatapathNode, dace_name, storage_type
from fpga_kernels.dataflow.program import (
    PORT_FIFO_WORDS,
    Access,
    Argument,
    Body,
    Buffer,
    Element,
    Loop,
    Nest,
    Offchip,
    Program,
    Range,
    Stream,
    reuse_distance,
)

_SCOPE_AND_DATA = (dace.nodes.AccessNode, dace.nodes.MapEntry, dace.nodes.MapExit)


def read(sdfg: dace.SDFG) -> Program:
    """The SDFG as plain records. Raises SubsetError, with the node and the reason."""
    return Reader(sdfg).program()


def bounds_of(sdfg: dace.SDFG) -> Bounds:
    """The symbols' ranges, which the first state's `location` holds."""
    notes = getattr(sdfg.start_block, "location", {})
    names = [key.split()[1] for key in notes if key.startswith("lowest ")]
    return {n: Interval(int(notes[f"lowest {n}"]), int(notes[f"highest {n}"])) for n in names}


def our_name(name: str) -> str:
    """The inverse of `dace_name`."""
    return name[:-1] if dace_name(name[:-1]) == name else name


def _refuse(node: Any, reason: str) -> NoReturn:
    raise SubsetError(f"{type(node).__name__} '{node.label}' is outside the subset: {reason}")


def _element_nodes(sdfg: dace.SDFG) -> list[dace.nodes.NestedSDFG]:
    found: dict[dace.SDFGState, list[dace.nodes.NestedSDFG]] = {}
    for state in sdfg.nodes():
        if not isinstance(state, dace.SDFGState):
            _refuse(state, "the host only copies and launches; loop inside an element")
        for node in state.nodes():
            if isinstance(node, dace.nodes.NestedSDFG):
                found.setdefault(state, []).append(node)
            elif not isinstance(node, dace.nodes.AccessNode):
                _refuse(node, "work belongs in a processing element, which is a nested SDFG")
    if len(found) != 1:
        _refuse(sdfg, f"{len(found)} states hold processing elements, and one must")
    return next(iter(found.values()))


def _in_sequence(region: ControlFlowRegion) -> Iterator[Any]:
    block = region.start_block
    for _ in region.nodes():
        yield block
        edges = region.out_edges(block)
        if not edges:
            return
        if len(edges) > 1 or edges[0].data.assignments or not edges[0].data.is_unconditional():
            _refuse(block, "states follow each other with no branch or assignment")
        block = edges[0].dst
    _refuse(region, "its states form a cycle; use a counted LoopRegion")


class Reader:
    def __init__(self, sdfg: dace.SDFG) -> None:
        self.sdfg = sdfg
        self.shared: dict[str, Stream | Offchip] = {}
        self.buffers: dict[str, Buffer] = {}

    def program(self) -> Program:
        sdfg = self.sdfg
        elements = tuple(map(self.element, _element_nodes(sdfg)))
        notes = [array.location for array in sdfg.arrays.values()]
        memory = next((each["memorytype"] for each in notes if "memorytype" in each), "DDR")
        listed = {n["tensor"]: json.loads(n["argument"]) for n in notes if "argument" in n}
        arguments = {
            t: Argument(name, tuple(shape), raw) for t, (name, shape, raw) in listed.items()
        }
        stated = sdfg.name, elements, memory, dict(sdfg.constants)
        return rules.checked(Program(*stated, bounds=bounds_of(sdfg), arguments=arguments))

    def element(self, node: dace.nodes.NestedSDFG) -> Element:
        if any(name != str(value) for name, value in node.symbol_mapping.items()):
            _refuse(node, "an element takes the kernel's symbols under their own names")
        self.buffers = {}
        return Element(node.label, self.body(node.sdfg))

    def body(self, region: ControlFlowRegion) -> Body:
        body: list[Nest | Loop] = []
        for block in _in_sequence(region):
            if isinstance(block, LoopRegion):
                body.append(Loop(self.loop_range(block), self.body(block)))
            elif not isinstance(block, dace.SDFGState):
                _refuse(block, "an element holds only states and counted loops")
            elif block.nodes():
                body.append(self.nest(block))
        return tuple(body)

    def expression(self, value: Any) -> Size:
        """With specialized symbols replaced."""
        constants = self.sdfg.constants
        return as_size(value, lambda name: as_size(constants.get(name, symbol(our_name(name)))))

    def loop_range(self, loop: LoopRegion) -> Range:
        name = loop.loop_variable
        if name and loop.init_statement and loop.update_statement and not loop.inverted:
            start, step = (
                self.expression(statement.as_string.partition("=")[2].strip())
                for statement in (loop.init_statement, loop.update_statement)
            )
            test = re.fullmatch(rf"\({name} < (.*)\)", loop.loop_condition.as_string)
            if test and step == self.expression(name) + 1:
                return Range(our_name(name), start, self.expression(test[1]))
        _refuse(loop, "a loop counts up by one while its index is below a bound")

    def nest(self, state: dace.SDFGState) -> Nest:
        work = [node for node in state.nodes() if not isinstance(node, _SCOPE_AND_DATA)]
        scopes = [node for node in state.nodes() if isinstance(node, dace.nodes.MapEntry)]
        for node in work:
            if not isinstance(node, DatapathNode):
                _refuse(node, "only a typed datapath means the same in C and in RTL")
        if len(work) != 1 or len(scopes) != 1 or state.entry_node(work[0]) is not scopes[0]:
            _refuse(state, "a state holds one loop nest around one datapath")
        body, scope = work[0], scopes[0].map
        if scope.unroll or any(step != 1 for _, _, step in scope.range):
            _refuse(scope, "a nest is pipelined and counts by one; use lanes to unroll")
        ranges = tuple(
            Range(our_name(name), self.expression(start), self.expression(last) + 1)
            for name, (start, last, _) in zip(scope.params, scope.range, strict=True)
        )
        path = body.datapath
        if {*body.in_connectors, *body.out_connectors} != {*path.inputs, *path.outputs}:
            _refuse(body, "its connectors are not its datapath's; save it with fk.save_sdfg")
        computed = path.addresses()
        reads = {
            name: self.access(state, edge.data, path.word(name), name in computed)
            for edge in state.in_edges(body)
            if (name := edge.dst_conn)
        }
        writes = {
            name: self.access(state, edge.data, path.word(name), name in computed)
            for edge in state.out_edges(body)
            if (name := edge.src_conn)
        }
        flat = isinstance(scope, dace.nodes.PipelineScope)
        if flat and any(isinstance(a.data, Offchip) for a in [*reads.values(), *writes.values()]):
            _refuse(
                scope, "off-chip access needs a plain map with no counter, or there is no burst"
            )
        starts = scope.additional_iterators if flat else {}
        counters = {our_name(name): self.expression(start) for name, start in starts.items()}
        reads, writes = {n: reads[n] for n in path.inputs}, {n: writes[n] for n in path.outputs}
        return Nest(state.label, ranges, counters, path, reads, writes)

    def access(
        self, state: dace.SDFGState, memlet: dace.Memlet, word: Word, is_computed: bool
    ) -> Access:
        name = memlet.data
        descriptor = state.sdfg.arrays[name]
        if is_computed:
            is_whole = memlet.subset == dace.subsets.Range.from_array(descriptor)
            if memlet.wcr or not (descriptor.transient and is_whole):
                _refuse(state, f"a value addresses a whole buffer, and {memlet} is none")
        elif memlet.wcr or any(first != last for first, last, _ in memlet.subset.ndrange()):
            _refuse(state, f"a memlet moves one word, with no reduction, and {memlet} does not")
        known: dict[str, Any] = self.buffers if descriptor.transient else self.shared
        if name not in known:
            known[name] = self.data(state, name, word)
        if known[name].word != word or descriptor.dtype != storage_type(word):
            _refuse(state, f"{name} holds {known[name].word}, and is used as {word}")
        if is_computed or isinstance(known[name], Stream):
            return Access(known[name], ())
        return Access(
            known[name], tuple(self.expression(at) for at, _, _ in memlet.subset.ndrange())
        )

    def data(self, state: dace.SDFGState, name: str, word: Word) -> Stream | Buffer | Offchip:
        inner = state.sdfg.arrays[name]
        if inner.transient:
            shape = tuple(as_constant(name, self.expression(size)) for size in inner.shape)
            registers = inner.storage == dace.StorageType.FPGA_Registers
            block_ram = inner.storage == dace.StorageType.FPGA_Local and len(shape) == 1
            if not (isinstance(inner, dace.data.Array) and (registers or block_ram)):
                _refuse(state, f"{name} must be registers, or a 1-D array in FPGA_Local")
            latency = int(inner.location.get("latency_cycles", reuse_distance(word.number)))
            return Buffer(
                name, word, shape, registers, 1 if registers else latency, "lasts" in inner.location
            )
        outer = self.sdfg.arrays.get(name)
        if isinstance(outer, dace.data.Stream) and outer.total_size == 1:
            return Stream(name, word, as_constant(name, self.expression(outer.buffer_size)))
        host_name = name.removesuffix(DEVICE_SUFFIX)
        if outer is None or outer.storage != dace.StorageType.FPGA_Global or host_name == name:
            _refuse(state, f"{name} is neither a single stream nor an array's FPGA_Global copy")
        notes = self.sdfg.arrays[host_name].location
        copies = [(s, n) for s in self.sdfg.states() for n in s.data_nodes() if n.data == host_name]
        writes = any(state.in_degree(node) for state, node in copies)
        return Offchip(
            host_name,
            word,
            depth_words=int(notes.get("fifo_words", PORT_FIFO_WORDS)),
            words=self.expression(outer.total_size),
            writes=writes,
            bank=int(outer.location.get("bank", 0)),
            tensor=notes.get("tensor", host_name),
            offset_bytes=int(notes.get("offset_bytes", 0)),
            updates=writes and any(state.out_degree(node) for state, node in copies),
        )
