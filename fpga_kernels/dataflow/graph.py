"""One iteration of a nest as a single graph: its datapath, with every access and address.

Beside the datapath's pure operations, whose `index` leaves now hold no counters, it has these:

    op       args                attr       meaning
    pop      guard               connector  a word from a stream or an off-chip port
    push     guard, word         connector  a word to one
    load     address             connector  a word from block RAM
    store    address, word       connector  a word to it
    get      indices...          connector  a word from registers
    set      indices..., word    connector  a word to them
    update   value               counter    the counter's next value
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter

from fpga_kernels.core.expressions import Size, affine
from fpga_kernels.core.numbers import BOOL, INT32
from fpga_kernels.dataflow.datapath import Output
from fpga_kernels.dataflow.program import Access, Buffer, Nest
from fpga_kernels.dataflow.values import Value, broadcast, constant, in_order, index, node

_TRUE = constant(1, BOOL)


@lru_cache(maxsize=1024)
def iteration(nest: Nest) -> list[Value]:
    """Every node, each after its arguments."""
    connectors = {value: name for name, value in nest.datapath.inputs.items()}
    new: dict[Value, Value] = {}
    for old in nest.datapath.nodes():
        args = [new[arg] for arg in old.args]
        if old.op in ("input", "lookup"):
            new[old] = _input(nest, old, connectors.get(old, old.attr), args)
        elif old.op == "index":
            new[old] = _integer(nest, old.attr)
        elif old.op == "counter":
            new[old] = _counter(nest, old.attr)
        else:
            new[old] = node(old.op, old.word, *args, attr=old.attr)

    # A pop takes its word even if nothing uses it.
    roots = [new[value] for value in connectors if new[value].op == "pop"]
    for name, output in nest.datapath.outputs.items():
        guard = None if output.guard is None else new[output.guard]
        address = tuple(new[at] for at in output.address)
        roots.append(_output(nest, name, Output(new[output.value], guard, address)))
    for name, update in nest.datapath.counters.items():
        roots.append(_counter(nest, name))
        roots.append(node("update", update.value.word, new[update.value], attr=name))
    return in_order(roots)


def same_stage_groups(nest: Nest, nodes: list[Value]) -> list[list[Value]]:
    """The nodes in groups that must share a pipeline stage, each after those that it depends on.

    All pops share one; so do a counter and its update, and the reads and writes of one register
    buffer. Every node on a path between them joins their group.
    """
    written = {nest.writes[node.attr].data for node in nodes if node.op == "set"}
    ties: dict[object, list[Value]] = defaultdict(list)
    for each in nodes:
        if each.op in ("pop", "counter", "update"):
            ties[None if each.op == "pop" else each.attr].append(each)
        elif each.op in ("get", "set"):
            buffer = (nest.reads if each.op == "get" else nest.writes)[each.attr].data
            ties[buffer if buffer in written else each].append(each)
    leader = {each: each for each in nodes} | {n: tied[0] for tied in ties.values() for n in tied}
    while True:
        groups: dict[Value, list[Value]] = defaultdict(list)
        for each in nodes:
            groups[leader[each]].append(each)
        needs = {
            first: [leader[arg] for each in group for arg in each.args if leader[arg] is not first]
            for first, group in groups.items()
        }
        try:
            return [groups[first] for first in TopologicalSorter(needs).static_order()]
        except CycleError as error:
            cycle = error.args[1]
            leader |= {each: cycle[0] for first in cycle for each in groups[first]}


def _input(nest: Nest, old: Value, connector: str, args: list[Value]) -> Value:
    access = nest.reads[connector]
    if not isinstance(access.data, Buffer):
        return node("pop", old.word, *(args or [_TRUE]), attr=connector)
    op = "get" if access.data.registers else "load"
    return node(op, old.word, *_indices(nest, access, args), attr=connector)


def _output(nest: Nest, connector: str, output: Output) -> Value:
    access = nest.writes[connector]
    word = broadcast(output.value, access.data.word.lanes)
    if not isinstance(access.data, Buffer):
        guard = _TRUE if output.guard is None else output.guard
        return node("push", word.word, guard, word, attr=connector)
    op = "set" if access.data.registers else "store"
    return node(op, word.word, *_indices(nest, access, output.address), word, attr=connector)


def _indices(nest: Nest, access: Access, computed: Sequence[Value]) -> list[Value]:
    return [at.to(INT32) for at in computed] or [_integer(nest, at) for at in access.index]


def _counter(nest: Nest, name: str) -> Value:
    if name not in nest.datapath.counters:
        return index(nest.counters[name])
    return node("counter", nest.datapath.counters[name].value.word, attr=name)


def _integer(nest: Nest, expression: Size) -> Value:
    """An expression as multiples of counters, and a leaf that a loop counter can follow."""
    slopes, offset = affine(expression, nest.counters)
    total = index(offset)
    for name, slope in slopes.items():
        total += _counter(nest, name).to(INT32) * index(slope)
    return total
