"""Read an SDFG whose sizes are known into sequential loops, or refuse it by the node at fault."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import dace
import sympy
from dace.sdfg import nodes, utils

from fpga_kernels.core.errors import SubsetError
from fpga_kernels.core.expressions import Size
from fpga_kernels.core.formulas import as_size
from fpga_kernels.core.intervals import index_interval
from fpga_kernels.core.sizes import ceil_div
from fpga_kernels.dataflow.node import dace_name
from fpga_kernels.dataflow.values import Value, constant, node
from fpga_kernels.frontend import control, refusals
from fpga_kernels.frontend.regular.loops import (
    Block,
    Body,
    Data,
    For,
    index_name,
)
from fpga_kernels.frontend.regular.scopes import (
    Scope,
    View,
    constants_of,
    number_of,
    place_of,
    view_of,
    words_of,
)
from fpga_kernels.frontend.regular.steps import assignment_steps, copy_steps, tasklet_steps


def read(sdfg: dace.SDFG, values: Mapping[str, Any], written: set[str]) -> Body:
    """`values` has every symbol and every integer scalar. The SDFG has no library node."""
    integers = {n: sympy.Integer(int(v)) for n, v in values.items() if not isinstance(v, float)}
    scope = Scope(sdfg, constants_of(sdfg) | integers)
    for name, data in sdfg.arglist().items():
        number = number_of(name, data.dtype)
        if isinstance(data, dace.data.Array):
            whole = Data(name, number, words_of(data, scope), True, name in written)
            scope.views[name] = View(whole, 0, tuple(map(scope.size, data.strides)))
        elif number.is_float:
            scope.views[name] = node("scalar", number[1], attr=dace_name(name))
        else:
            scope.views[name] = constant(int(values[name]), number)
    return tuple(_blocks(control.blocks(sdfg), scope))


def _blocks(blocks: Sequence[control.Block], scope: Scope) -> Iterator[Block]:
    for block in blocks:
        if isinstance(block, dace.SDFGState):
            yield from _in_scope(block, None, scope)
        elif isinstance(block, control.Counted):
            with refusals.at(block.guard):
                start, changing = scope.known(block.name), control.assigned(block.body)
                scope.symbols = {n: v for n, v in scope.symbols.items() if n not in changing}
                step = scope.size(block.step)
                count = _count(scope.size(block.stop) - as_size(start), step)
                if (step > 0) != block.is_rising:
                    raise SubsetError("its index moves away from its bound")
                yield from _loop(
                    block.name, start, step, count, scope, partial(_blocks, block.body)
                )
        else:
            for name, given in block.items():
                yield from assignment_steps(name, given, scope)


def _count(span: Size, step: Size) -> Size:
    if isinstance(step, int) and step and (abs(step) == 1 or isinstance(span, int)):
        return span * step if abs(step) == 1 else ceil_div(span, step)
    raise SubsetError("a loop whose bounds vary must count by 1 or -1, and any other by a constant")


def _loop(
    name: str, first: Any, step: Size, count: Size, scope: Scope, read: Callable[[Scope], Any]
) -> Iterator[Block]:
    """A loop of one turn is left out, and so is its index."""
    if count == 1:
        yield from read(replace(scope, symbols=scope.symbols | {name: first}))
    elif not (isinstance(count, int) and count < 1):
        symbols = scope.symbols | {name: first + step * scope.index}
        bounds = {**scope.bounds, scope.index.name: index_interval(0, count, scope.bounds)}
        if body := tuple(read(replace(scope, symbols=symbols, bounds=bounds))):
            yield For(index_name(scope.depth), count, body)


def _in_scope(state: Any, entry: Any, scope: Scope) -> Iterator[Block]:
    for each in utils.dfs_topological_sort(state):
        if state.entry_node(each) is entry and not isinstance(each, nodes.ExitNode):
            with refusals.at(each, state):
                yield from _node(state, each, scope)


def _node(state: Any, each: Any, scope: Scope) -> Iterator[Block]:
    if isinstance(each, nodes.AccessNode):
        if each.setzero:
            raise SubsetError("an FPGA does not honour setzero; write the zeros in a map")
        yield from copy_steps(state, each, scope)
    elif isinstance(each, nodes.Tasklet):
        yield from tasklet_steps(state, each, scope)
    elif isinstance(each, nodes.NestedSDFG):
        yield from _nested(state, each, scope)
    elif type(each) is nodes.MapEntry:
        scope = replace(scope)
        for edge in utils.dynamic_map_inputs(state, each):
            scope.assign({edge.dst_conn: edge.data.data}, scope)
        yield from _map(state, each, list(zip(each.params, each.range, strict=True)), scope)
    else:
        raise SubsetError("only maps, tasklets, copies and nested SDFGs are regular")


def _map(state: Any, entry: Any, ranges: list[Any], scope: Scope) -> Iterator[Block]:
    if not ranges:
        yield from _in_scope(state, entry, scope)
        return
    (name, (first, last, stride)), *rest = ranges
    step = scope.size(stride)
    count = _count(scope.size(last) - scope.size(first) + (1 if step > 0 else -1), step)
    yield from _loop(
        name, scope.known(first), step, count, scope, partial(_map, state, entry, rest)
    )


def _nested(state: Any, call: Any, scope: Scope) -> Iterator[Block]:
    inner = Scope(call.sdfg, constants_of(call.sdfg), bounds=scope.bounds)
    inner.assign(call.symbol_mapping, scope)
    for edge in (each for each in state.all_edges(call) if not each.data.is_empty()):
        name, view = (
            edge.dst_conn if edge.dst is call else edge.src_conn,
            view_of(state, edge.data.data, scope),
        )
        if not isinstance(view, Value):
            place = place_of(state, edge.data.data, edge.data.subset, scope)
            view = View(
                place.data, place.address, tuple(map(inner.size, call.sdfg.arrays[name].strides))
            )
        elif view.op == "const":
            inner.symbols[name] = sympy.Integer(view.attr)
        inner.views[name] = view
    for name, given in call.symbol_mapping.items():
        if name not in inner.symbols and isinstance(scalar := scope.views.get(str(given)), Value):
            inner.views[name] = scalar
            if any(name in edge.data.assignments for edge in call.sdfg.edges()):
                raise SubsetError(f"it assigns to {name}, which it is given; copy that first")
    yield from _blocks(control.blocks(call.sdfg), inner)
