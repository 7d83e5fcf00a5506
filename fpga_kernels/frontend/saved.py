"""Take a saved SDFG of ours back: each C tasklet becomes a datapath again, and each loop a loop."""

import json
import re
from collections.abc import Mapping
from typing import Any

import dace

from fpga_kernels.core.errors import SubsetError
from fpga_kernels.core.expressions import symbol
from fpga_kernels.core.numbers import INT32, Number, Word
from fpga_kernels.dataflow import subset
from fpga_kernels.dataflow.datapath import Datapath, Output, Update
from fpga_kernels.dataflow.node import DatapathNode
from fpga_kernels.dataflow.program import Argument, Body, Loop, Nest, Range
from fpga_kernels.dataflow.to_sdfg import to_sdfg
from fpga_kernels.dataflow.values import Value, concat, index, node
from fpga_kernels.frontend import control, refusals
from fpga_kernels.frontend.tasklets import arithmetic, c
from fpga_kernels.frontend.tasklets.variables import Variables
from fpga_kernels.hls.saving import datapath_in

_COPY = re.compile(r"^(\w+)_before = \1;\n", re.MULTILINE)
"""Of a counter in an address, which DaCe needs and a datapath does not."""


def is_ours(sdfg: dace.SDFG) -> bool:
    return any("fifo_words" in array.location for array in sdfg.arrays.values())


def has_only_datapaths(sdfg: dace.SDFG) -> bool:
    """Whether it is as a builder leaves it, with no tasklet or library node of DaCe's."""
    kinds = dace.nodes.Tasklet, dace.nodes.LibraryNode
    work = (each for each, _ in sdfg.all_nodes_recursive() if isinstance(each, kinds))
    return all(isinstance(each, DatapathNode) for each in work)


def restored(sdfg: dace.SDFG) -> dace.SDFG:
    """The SDFG as a builder would have made it. The given one is used up."""
    tasklets = [pair for pair in sdfg.all_nodes_recursive() if type(pair[0]) is dace.nodes.Tasklet]
    paths = [datapath_in(tasklet.code.as_string) for tasklet, _ in tasklets]
    header = "".join(tasklet.code_global.as_string for tasklet, _ in tasklets)
    for (tasklet, state), path in zip(tasklets, paths, strict=True):
        state.label = tasklet.label  # Saving put the names of its loops before it.
        with refusals.at(tasklet, state):
            _drop_copies(tasklet, state)
            _replace(
                tasklet, state, path if path and all(paths) else _Reading(tasklet, state).of(header)
            )
    if not all(paths):  # The C has only the types that words are stored in.
        for notes in (array.location for array in sdfg.arrays.values()):
            if "tensor" in notes:
                notes.setdefault("argument", json.dumps(Argument(notes["tensor"], is_raw=True)))
    return to_sdfg(_Reader(sdfg).program())


class _Reader(subset.Reader):
    def body(self, region: Any) -> Body:
        body: list[Nest | Loop] = []
        starts: dict[str, str] = {}
        for block in region if isinstance(region, tuple) else control.blocks(region):
            if isinstance(block, Mapping):
                starts |= block
            elif not isinstance(block, control.Counted):
                body += [self.nest(block)] if block.nodes() else []
            elif block.step == 1 and block.name in starts:
                ends = map(self.expression, (starts[block.name], block.stop))
                body.append(Loop(Range(subset.our_name(block.name), *ends), self.body(block.body)))
            else:
                raise SubsetError(f"{refusals.described(block.guard)}: its loop must count by one")
        return tuple(body)


def _drop_copies(tasklet: Any, state: Any) -> None:
    for name in _COPY.findall(tasklet.code.as_string):
        del state.entry_node(tasklet).map.additional_iterators[f"{name}_before"]
        for edge in state.out_edges(tasklet):
            edge.data.replace({f"{name}_before": name})
    tasklet.code.code = _COPY.sub("", tasklet.code.as_string)


def _replace(tasklet: Any, state: Any, path: Datapath) -> None:
    new = DatapathNode(tasklet.label, path)
    state.add_node(new)
    dace.sdfg.utils.change_edge_src(state, tasklet, new)
    dace.sdfg.utils.change_edge_dest(state, tasklet, new)
    state.remove_node(tasklet)


class _Reading:
    """The datapath of a tasklet's C, on words in the format that they are stored in."""

    def __init__(self, tasklet: Any, state: Any) -> None:
        self.tasklet, self.symbols = tasklet, state.sdfg.symbols
        scope = getattr(state.entry_node(tasklet), "map", None)
        if scope is None or tasklet.language is not dace.Language.CPP:
            raise SubsetError("an element's state holds one map around one C tasklet")
        self.starts = getattr(scope, "additional_iterators", {})
        ends = [(edge.dst_conn, edge) for edge in state.in_edges(tasklet)]
        ends += [(edge.src_conn, edge) for edge in state.out_edges(tasklet)]
        self.words = {name: _word(state.sdfg.arrays[e.data.data].dtype) for name, e in ends if name}
        self.inputs = {
            name: node("input", self.words[name], attr=name) for name in tasklet.in_connectors
        }
        self.outputs: dict[str, Output] = {}
        types = {name: self.words[name].number for name in tasklet.out_connectors}
        varying = set(map(subset.our_name, scope.params))
        self.variables = Variables(self.outside, types | dict.fromkeys(self.starts, INT32), varying)

    def of(self, header: str) -> Datapath:
        for name in self.starts:
            self.variables.set(name, node("counter", INT32[1], attr=subset.our_name(name)))
        lanes = {name: word.lanes for name, word in self.words.items() if word.lanes > 1}
        code = c.Tasklet(self.variables, lanes, self.pop, self.push)
        code.run(self.tasklet.code.as_string, header)
        for name in self.tasklet.out_connectors.keys() - self.outputs.keys():
            self.outputs[name] = Output(self.joined(name, code.word(c.c_ast.ID(name))))
        starts = (dace.symbolic.pystr_to_symbolic(start) for start in self.starts.values())
        return Datapath(
            self.inputs,
            dict(sorted(self.outputs.items())),
            {subset.our_name(name): Update(self.variables.get(name)) for name in self.starts},
            tuple(
                sorted({subset.our_name(str(s)) for start in starts for s in start.free_symbols})
            ),
            is_proved=True,
        )

    def outside(self, name: str) -> Any:
        if name in self.inputs:
            word = self.inputs[name]
            return word if word.lanes == 1 else lambda lane: word[arithmetic.number_in(lane)]
        number = _word(self.symbols.get(name, dace.int32)).number
        if number.is_float:
            return node("scalar", number[1], attr=name)
        return index(symbol(subset.our_name(name)))

    def pop(self, name: str, guard: Value) -> list[Value]:
        self.inputs[name] = node("input", self.words[name], guard, attr=name)
        return list(self.inputs[name])

    def push(self, name: str, guard: Value, lanes: list[Value]) -> None:
        self.outputs[name] = Output(
            self.joined(name, lanes), None if guard.is_constant(1) else guard
        )

    def joined(self, name: str, lanes: list[Value]) -> Value:
        stored = [arithmetic.cast(lane, self.words[name].number) for lane in lanes]
        whole = stored[0].args[0] if stored[0].op == "slice" else stored[0]
        return whole if list(whole) == stored else concat(stored)


def _word(kind: Any) -> Word:
    return Number.of(kind.base_type.as_numpy_dtype())[int(kind.veclen)]
