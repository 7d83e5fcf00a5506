"""A model's nodes and tensors, once they have been checked."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import onnx

from fpga_kernels.core.errors import Error
from fpga_kernels.core.numbers import Array

CONVOLUTIONS = ("Conv", "ConvInteger", "QLinearConv")
QGEMM = "com.microsoft.QGemm"
NBITS = "com.microsoft.MatMulNBits"
KERNEL_OPERATORS = (*CONVOLUTIONS, "Gemm", "MatMul", "MatMulInteger", "QLinearMatMul", QGEMM)
ACTIVATIONS = ("Relu", "Clip", "LeakyRelu")
ELEMENTWISE = frozenset(
    """
    Abs Acos Acosh Add And Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr
    BitwiseXor Cast Ceil Celu Clip Cos Cosh DequantizeLinear Div Elu Equal Erf Exp FastGelu Floor
    Gelu Greater GreaterOrEqual HardSigmoid HardSwish Identity LeakyRelu Less LessOrEqual Log Max
    Mean Min Mish Mod Mul Neg Not Or PRelu Pow QLinearAdd QLinearLeakyRelu QLinearMul
    QLinearSigmoid QuantizeLinear QuickGelu Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh
    Softplus Softsign Sqrt Sub Sum Swish Tan Tanh ThresholdedRelu Where Xor
    """.split()  # noqa: SIM905
)
CONVERSIONS = ("QuantizeLinear", "DequantizeLinear")
RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")
"""How the names of the operators that draw random numbers begin."""

# Where an integer operator takes the values, scale and zero point of its data, weights and output.
_UNSCALED = (0, None, 2), (1, None, 3), (None, None, None)
_SCALED = (0, 1, 2), (3, 4, 5), (None, 6, 7)
QUANTIZED_INPUTS: dict[str, tuple[tuple[int | None, ...], ...]] = {
    "ConvInteger": _UNSCALED,
    "MatMulInteger": _UNSCALED,
    "QLinearConv": _SCALED,
    "QLinearMatMul": _SCALED,
    QGEMM: (*_SCALED[:2], (None, 7, 8)),
}

Tensors = Mapping[str, Array]


@dataclass(frozen=True, eq=False)
class Node:
    index: int
    name: str
    op: str
    """The operator's name, with its domain in front unless that is the default one."""
    opset: int
    inputs: tuple[str, ...]
    """The inputs' names. An optional input that is left out is "", or is missing from the end."""
    outputs: tuple[str, ...]
    captured: tuple[str, ...]
    """What its subgraphs read from around them."""
    attributes: Mapping[str, Any] = field(repr=False)
    proto: onnx.NodeProto = field(repr=False)

    def __str__(self) -> str:
        return f"node {self.name!r} ({self.op})"

    @property
    def kind(self) -> str:
        """The operator's name, without the domain if that is onnxruntime's own."""
        return self.op.removeprefix("com.microsoft.")

    @property
    def reads(self) -> tuple[str, ...]:
        return (*filter(None, self.inputs), *self.captured)

    def input(self, position: int) -> str:
        return self.inputs[position] if position < len(self.inputs) else ""

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Put this node's name in front of any error."""
        try:
            yield
        except Error as error:
            raise type(error)(f"{self}: {error}") from None


@dataclass(frozen=True, eq=False)
class Graph:
    """A loaded model. Its nodes are in an order in which they can run."""

    name: str
    nodes: tuple[Node, ...] = field(repr=False)
    inputs: Mapping[str, onnx.TypeProto] = field(repr=False)
    """The inputs' types. An input that is also an initializer need not be given."""
    outputs: tuple[str, ...]
    initializers: Tensors = field(repr=False)
    opsets: Mapping[str, int]

    @cached_property
    def producers(self) -> dict[str, Node]:
        return {name: node for node in self.nodes for name in node.outputs if name}

    @cached_property
    def consumers(self) -> dict[str, list[Node]]:
        """The readers of each tensor. A node is listed once for each time that it reads it."""
        found = defaultdict(list)
        for node in self.nodes:
            for name in node.reads:
                found[name].append(node)
        return dict(found)

    @cached_property
    def parameters(self) -> frozenset[str]:
        """The tensors that follow from the initializers alone."""
        found = set(self.initializers)
        for node in self.nodes:
            if found.issuperset(node.reads):
                found.update(node.outputs)
        return frozenset(found)

    def follower(self, node: Node) -> Node | None:
        """The one reader of a node's output, if nothing else needs that tensor."""
        readers = self.consumers.get(node.outputs[0], [])
        return readers[0] if len(readers) == 1 and node.outputs[0] not in self.outputs else None


def quantized_names(node: Node) -> list[list[str]]:
    """The names at an integer operator's `QUANTIZED_INPUTS`, with "" for each that it lacks."""
    tensors = QUANTIZED_INPUTS.get(node.op, ())
    return [["" if at is None else node.input(at) for at in places] for places in tensors]


def aligned(node: Node, rank: int, second: Array) -> Array:
    """The second operand of an elementwise node, ready for NumPy's broadcasting.

    Before opset 7, `axis` said where in the first operand's shape it begins.
    """
    if node.opset >= 7 or not node.attributes.get("broadcast") or "axis" not in node.attributes:
        return second
    axis = node.attributes["axis"]
    covered = -axis if axis < 0 else rank - axis
    return second.reshape(second.shape + (1,) * (covered - second.ndim))


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    found: list[onnx.GraphProto] = []
    for attribute in node.attribute:
        found += [attribute.g] if attribute.HasField("g") else attribute.graphs
    return found


def nested_nodes(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    for graph in subgraphs(node):
        for inner in graph.node:
            yield inner
            yield from nested_nodes(inner)


def first_line(error: Exception) -> str:
    """What another library had to say, without the dump that may follow."""
    while isinstance(error.__cause__, Exception):
        error = error.__cause__
    # onnxruntime begins with its status, and may go on with a place in its C++ source.
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : (.*Status Message: )?", "", str(error))
    text = re.sub(r"\S+\.(cc|h):\d+ .*?\)( const)?( \[with .*?\])? (.* was false\. )?", "", text)
    return text.strip().partition("\n")[0][:300].rstrip(".") or type(error).__name__
