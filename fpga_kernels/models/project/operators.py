"""The ONNX nodes that an exported host program can run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from math import floor

import numpy as np

from fpga_kernels.core.errors import InputError
from fpga_kernels.core.numbers import Array
from fpga_kernels.models.graph import ELEMENTWISE, Graph, Node, Tensors
from fpga_kernels.models.host import Host
from fpga_kernels.models.project.values import FLOAT, Calculator, Value, constant, is_plain

_REARRANGING = """
    Concat DepthToSpace Expand Flatten Gather Identity Reshape Slice SpaceToDepth Split Squeeze
    Tile Transpose Unsqueeze
""".split()  # noqa: SIM905
_ARITHMETIC = ("Add", "Sub", "Mul", "Div")
_QLINEAR_SOFTMAX = "com.microsoft.QLinearSoftmax"
_EXPONENTIAL_SLACK = 1e-6


class Operators:
    """Turns nodes into values. `tensors` are those of a run, and `static` the constant ones."""

    def __init__(
        self, graph: Graph, tensors: Tensors, static: Set[str], calculator: Calculator
    ) -> None:
        self._tensors, self._static, self._calculator = tensors, static, calculator
        self._host = Host(graph)

    def data(self, node: Node) -> list[str]:
        """The inputs that change from call to call."""
        return [name for name in dict.fromkeys(node.reads) if name not in self._static]

    def outputs(self, node: Node, values: Mapping[str, Value]) -> dict[str, Value]:
        """The node's outputs from the values of its `data`; none, if the program cannot run it."""
        arrays = [self._tensors.get(name) for name in (*node.reads, *node.outputs) if name]
        if not all(isinstance(x, np.ndarray | np.generic) and is_plain(x.dtype) for x in arrays):
            return {}
        data = self.data(node)
        if not data or any(values[name].dtype != self._tensors[name].dtype for name in data):
            return {}
        try:
            if node.op in _REARRANGING:
                return self._rearranged(node, values)
            found = self._tabled(node, values) or self._computed(node, values)
        except InputError:  # onnxruntime lacks the node on indices, or on a table.
            return {}
        return {node.outputs[0]: found} if found else {}

    def _rearranged(self, node: Node, values: Mapping[str, Value]) -> dict[str, Value]:
        """The node itself says where each element goes, when it runs on their indices."""
        moved = list(dict.fromkeys(node.inputs if node.op == "Concat" else node.inputs[:1]))
        if not set(self.data(node)) <= set(moved):
            return {}
        sources, feeds, start = self._operands(moved, values), {}, 0
        for name, source in zip(moved, sources, strict=True):
            feeds[name] = np.arange(start, start + source.size, dtype=float).reshape(source.shape)
            start += source.size
        return {
            name: self._calculator.joined(sources, indices.astype(np.int64))
            for name, indices in self._host.run(node, {**self._tensors, **feeds}).items()
        }

    def _tabled(self, node: Node, values: Mapping[str, Value]) -> Value | None:
        """A function of one 8-bit tensor, which onnxruntime computes for each of its values."""
        data = {name: values[name] for name in self.data(node)}
        first, *others = data.values()
        parameters = {name: self._tensors[name] for name in node.reads if name not in data}
        if (
            node.kind not in ELEMENTWISE
            or first.entries is None
            or not all(map(first.follows, others))
            or any(each.size != 1 for each in parameters.values())
        ):
            return None
        entries = {name: value.entries for name, value in data.items()}
        (table,) = self._host.run(node, {**parameters, **entries}).values()
        return replace(first, table=table.ravel(), shape=self._tensors[node.outputs[0]].shape)

    def _computed(self, node: Node, values: Mapping[str, Value]) -> Value | None:
        calculator, y = self._calculator, self._tensors[node.outputs[0]]
        if node.op in _ARITHMETIC and y.dtype == FLOAT and "axis" not in node.attributes:
            return calculator.combined(node.op.lower(), *self._operands(node.inputs, values))
        if self.data(node) != [node.inputs[0]] or node.inputs[0] in node.inputs[1:]:
            return None
        x = values[node.inputs[0]]
        if node.op == "Cast" and y.dtype.kind == "f":
            return calculator.cast(x, y.dtype)
        if node.op == _QLINEAR_SOFTMAX:
            scale, zero = self._grid(node, 3, y)
            # onnxruntime rounds the output's steps to a whole number.
            steps = np.array(1 / floor(1 / scale.item()), FLOAT)
            reals = self._dequantized(x, *self._grid(node, 1, self._tensors[node.inputs[0]]))
            shares = self._softmax(reals, node.attributes["opset"], node.attributes.get("axis", -1))
            return self._quantized(shares, steps, zero, y)
        if node.attributes.get("block_size") or node.attributes.get("precision"):
            return None
        if node.op == "DequantizeLinear" and y.dtype == FLOAT:
            scale, zero = self._grid(node, 1, self._tensors[node.inputs[0]])
            return self._dequantized(x, scale, zero) if scale.dtype == FLOAT else None
        if x.dtype != FLOAT:
            return None
        if node.op == "QuantizeLinear" and y.dtype.kind in "iu":
            scale, zero = self._grid(node, 1, y)
            return self._quantized(x, scale, zero, y) if scale.dtype == FLOAT else None
        if node.op == "Softmax" and x.size:
            axis = node.attributes.get("axis", 1 if node.opset < 13 else -1)
            return self._softmax(x, node.opset, axis)
        return _inexact(calculator.sigmoid(x), x) if node.op == "Sigmoid" else None

    def _operands(self, names: Sequence[str], values: Mapping[str, Value]) -> list[Value]:
        return [
            constant(np.asarray(self._tensors[name])) if name in self._static else values[name]
            for name in names
        ]

    def _grid(self, node: Node, position: int, integers: Array) -> tuple[Array, Array]:
        """The scale at this position and the zero point after it, which broadcast to `integers`."""
        scale, name = np.asarray(self._tensors[node.inputs[position]]), node.input(position + 1)
        zero = np.asarray(self._tensors[name]) if name else np.zeros(scale.shape, integers.dtype)
        if scale.size == 1:
            return scale.reshape(()), zero.reshape(())
        shape = -1, *[1] * (integers.ndim - 1 - node.attributes.get("axis", 1) % integers.ndim)
        return scale.reshape(shape), zero.reshape(shape)

    def _dequantized(self, x: Value, scale: Array, zero: Array) -> Value:
        calculator = self._calculator
        steps = calculator.combined("sub", calculator.cast(x, FLOAT), constant(zero.astype(FLOAT)))
        return calculator.combined("mul", steps, constant(scale))

    def _quantized(self, x: Value, scale: Array, zero: Array, recorded: Array) -> Value:
        calculator = self._calculator
        found = calculator.quantized(calculator.combined("div", x, constant(scale)), zero)
        largest_steps = np.abs(recorded.astype(float) - zero).max(initial=1)
        return replace(found, slack=max(x.slack, 1 / largest_steps)) if x.slack else found

    def _softmax(self, x: Value, opset: int, axis: int) -> Value:
        """Before opset 13, it is over all axes from `axis` on."""
        first = axis % len(x.shape)
        axes = range(first, len(x.shape) if opset < 13 else first + 1)
        return _inexact(self._calculator.softmax(x, axes), x)


def _inexact(found: Value, x: Value) -> Value:
    return replace(found, slack=max(x.slack, _EXPONENTIAL_SLACK))
