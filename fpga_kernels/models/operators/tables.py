"""Elementwise functions of one 8-bit tensor. onnxruntime works them out for all 256 values."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fpga_kernels.core.numbers import Array
from fpga_kernels.kernels.network.operations import all_codes
from fpga_kernels.models.graph import Node
from fpga_kernels.models.lowering import UnsupportedError
from fpga_kernels.models.tracing import Trace, Value


def tabulate(trace: Trace, node: Node) -> None:
    """Extend the tables of the node's inputs, if those are all functions of one image."""
    given = {name: trace.value(name) for name in node.reads if not trace.is_static(name)}
    first = next(iter(given.values()))
    forms = {(value.image, value.shape, value.axis) for value in given.values()}
    output = trace.scope.tensor(node.outputs[0])
    if (
        len(forms) > 1
        or first.image.number.is_float
        or output.shape != first.shape
        or node.attributes.get("block_size")
        or any(trace.scope.tensor(name).size != 1 for name in node.reads if name not in given)
        # The table may hold a zero that the data never has.
        or (node.op in ("Div", "Mod", "Pow") and output.dtype.kind != "f")
    ):
        raise UnsupportedError
    # The codes stay apart where they can, so that whatever moves this tensor can move 8 bits.
    if any(value.codes is not first.codes for value in given.values()):
        given = {name: replace(x, codes=None, decoded=x.table) for name, x in given.items()}
    feeds = {name: column(value, value.meanings) for name, value in given.items()}
    nodes = tuple(dict.fromkeys(each for value in given.values() for each in value.nodes))
    first = replace(next(iter(given.values())), nodes=nodes)
    trace.values[node.outputs[0]] = meaning(first, trace.run(node, feeds).ravel(), [node])


def column(value: Value, table: Array) -> Array:
    """A table as a tensor with the value's axes, along that of its channels."""
    return table.reshape([-1 if axis == value.axis else 1 for axis in range(len(value.shape))])


def meaning(value: Value, meanings: Array, nodes: Sequence[Node]) -> Value:
    """The value that these nodes make of another, by giving each of its codes a new meaning."""
    result = replace(value, decoded=meanings, nodes=(*value.nodes, *nodes))
    if meanings.dtype != value.image.number.dtype:
        return result
    if np.array_equal(result.table, all_codes(value.image.number)):
        return Value(value.image, value.shape, value.axis)
    return replace(result, codes=result.table, decoded=None)


def quantizer(trace: Trace, node: Node) -> Node | None:
    """The QuantizeLinear of one scale that alone reads a node's output, if there is one."""
    follower = trace.scope.graph.follower(node)
    if not follower or follower.kind != "QuantizeLinear" or follower.inputs[0] != node.outputs[0]:
        return None
    others = follower.reads[1:]
    is_plain = all(trace.is_static(name) and trace.static(name).size == 1 for name in others)
    return follower if is_plain else None
