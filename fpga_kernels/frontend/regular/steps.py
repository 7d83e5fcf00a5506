"""Read the work of an SDFG into steps: its tasklets, its copies, and its edges' assignments."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from math import prod
from typing import Any

import dace
from dace.frontend.operations import detect_reduction_type
from dace.sdfg import nodes, utils

from fpga_kernels.core.errors import SubsetError
from fpga_kernels.core.expressions import Size, symbol, total
from fpga_kernels.dataflow.values import Value, node
from fpga_kernels.frontend.regular.loops import (
    Block,
    Data,
    Place,
    Step,
    index_name,
    nested,
)
from fpga_kernels.frontend.regular.scopes import (
    Scope,
    number_of,
    place_of,
    subscripted_value,
    symbol_value,
    value_at,
)
from fpga_kernels.frontend.tasklets import arithmetic, c, python
from fpga_kernels.frontend.tasklets.variables import Variables

_IN_ANY_ORDER = ("Sum", "Product", "Min", "Max", "Bitwise_And", "Bitwise_Or", "Bitwise_Xor")


def combined(function: str, old: Value, term: Value) -> Value:
    """What a write-conflict resolution makes of a word and a term."""
    tree = ast.parse(function, mode="eval").body
    assert isinstance(tree, ast.Lambda)
    operands = dict(zip((arg.arg for arg in tree.args.args), (old, term), strict=True))
    variables = Variables(operands.__getitem__, {}, frozenset())
    return arithmetic.cast(python.evaluate(tree.body, variables), old.number)


def assignment_steps(name: str, given: str, scope: Scope) -> Iterator[Step]:
    """A symbol is a variable too, since DaCe makes symbols of integers that the data decides."""
    state, value = scope.sdfg.start_block, None

    def subscripted(array: str, *subscripts: Value) -> Value:
        return subscripted_value(
            state, dace.Memlet.from_array(array, scope.sdfg.arrays[array]), scope, *subscripts
        )

    def outside(used: str) -> Any:
        if used not in scope.sdfg.arrays:
            return symbol_value(used, scope)
        is_scalar = scope.sdfg.arrays[used].total_size == 1
        return value_at(state, used, None, scope) if is_scalar else partial(subscripted, used)

    with suppress(SubsetError):  # Only a use of the symbol is refused.
        value = python.evaluate(
            ast.parse(given, mode="eval").body, Variables(outside, {}, scope.indices)
        )
    scope.assign({name: given}, scope)
    if value is None:
        scope.views.pop(name, None)
        return
    number = (
        number_of(name, scope.sdfg.symbols[name]) if name in scope.sdfg.symbols else value.number
    )
    variable = scope.views.setdefault(name, Place(Data(name, number, 1), 0).value)
    if not (isinstance(variable, Value) and variable.op == "input"):
        raise SubsetError(f"{name} is a scalar argument, and is assigned; copy it first")
    yield _written(name, variable.attr, value, None)


def _written(label: str, place: Place, value: Value, function: str | None) -> Step:
    value = arithmetic.cast(value, place.data.number)
    if function:
        result = combined(function, place.value, value)
        is_free = detect_reduction_type(function).name in _IN_ANY_ORDER
        value = (
            node("resolve", value.word, place.value, value, attr=function) if is_free else result
        )
    return Step(
        re.sub(r"\W+", "_", label, flags=re.ASCII).strip("_")[:24] or "step", {place: value}
    )


def copy_steps(state: Any, access: Any, scope: Scope) -> Iterator[Block]:
    """Those into an access node from a scope around it, and then those out of it."""
    entering = [e for e in state.in_edges(access) if isinstance(e.src, nodes.EntryNode)]
    leaving = [e for e in state.out_edges(access) if not isinstance(e.dst, nodes.EntryNode)]
    for edge in (each for each in entering + leaving if not each.data.is_empty()):
        path = state.memlet_path(edge)
        ends = path[0].src, path[-1].dst
        if all(isinstance(end, nodes.AccessNode) for end in ends):
            views = [end for end in ends if isinstance(end.desc(state.sdfg), dace.data.View)]
            if all(utils.get_view_edge(state, view) not in path for view in views):
                yield from _copy(state, edge, *ends, scope)


def _copy(state: Any, edge: Any, source: Any, target: Any, scope: Scope) -> Iterator[Block]:
    memlet = edge.data
    subsets = memlet.get_src_subset(edge, state), memlet.get_dst_subset(edge, state)
    shapes = [[scope.size(size) for size in each.size()] if each else None for each in subsets]
    counts = [size for size in shapes[0] or shapes[1] or () if size != 1]
    names = [index_name(scope.depth + at) for at in range(len(counts))]

    def steps(end: Any, shape: list[Size] | None) -> list[Size]:
        """Along each dimension of one end."""
        whole = list(map(scope.size, end.desc(state.sdfg).shape))
        shape = shape or (counts if len(whole) == len(counts) else whole)
        moving = [at for at, size in enumerate(shape) if size != 1]
        if [shape[at] for at in moving] == counts:
            along: list[Size] = list(map(symbol, names))
        elif prod(shape) == prod(counts) and (len(moving) == 1 or shape == whole):
            flat = total(symbol(n) * prod(counts[at + 1 :]) for at, n in enumerate(names))
            moving, along = moving[-1:], [flat]
        else:
            raise SubsetError(f"the copy {memlet} changes the shape; give both ends the same")
        return [dict(zip(moving, along, strict=True)).get(at, 0) for at in range(len(shape))]

    value = value_at(state, source.data, subsets[0], scope, *steps(source, shapes[0]))
    place = place_of(state, target.data, subsets[1], scope, *steps(target, shapes[1]))
    if not any(isinstance(count, int) and count < 1 for count in counts):
        step = _written(f"copy_{source.data}", place, value, memlet.wcr)
        yield nested(zip(names, counts, strict=True), step)


def tasklet_steps(state: Any, tasklet: Any, scope: Scope) -> Iterator[Step]:
    inputs = {edge.dst_conn: edge for edge in state.in_edges(tasklet) if edge.dst_conn}
    outputs = [edge for edge in state.out_edges(tasklet) if edge.src_conn]
    for edge in (*inputs.values(), *outputs):
        if edge.data.is_empty():
            raise SubsetError(
                "a value passes between tasklets with no data; add a transient scalar"
            )
    places = {edge: place_of(state, edge.data.data, edge.data.subset, scope) for edge in outputs}

    def outside(name: str) -> Any:
        if name in inputs:
            memlet = inputs[name].data
            if all(size == 1 for size in memlet.subset.size()):
                return value_at(state, memlet.data, memlet.subset, scope)
            return partial(subscripted_value, state, memlet, scope)
        return symbol_value(name, scope)

    types = {edge.src_conn: places[edge].data.number for edge in outputs}
    variables = Variables(outside, types, scope.indices)
    if tasklet.language is dace.Language.Python:
        python.run(tasklet.code.code, variables)
    else:
        c.Tasklet(variables).run(tasklet.code.as_string, tasklet.code_global.as_string)
    values = {edge: variables.get(edge.src_conn) for edge in outputs}
    if len(outputs) > 1:  # No result may see another's write.
        for edge, value in values.items():
            held = Place(Data(edge.src_conn, value.number, 1), 0)
            yield _written(tasklet.label, held, value, None)
            values[edge] = held.value
    for edge, value in values.items():
        yield _written(tasklet.label, places[edge], value, edge.data.wcr)
