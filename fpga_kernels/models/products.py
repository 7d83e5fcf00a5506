"""Read the nodes that multiply by one fixed matrix, as the GEMV takes them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from fpga_kernels.core.errors import InputError
from fpga_kernels.core.numbers import FLOAT16, FLOAT32, INT4, INT8, Array, Number
from fpga_kernels.core.problem import Operands
from fpga_kernels.core.sizes import ceil_div
from fpga_kernels.kernels.gemv.blocks import QuantizedMatrix
from fpga_kernels.kernels.gemv.problem import MAX_BATCH, Gemv
from fpga_kernels.models.floats import FloatChain
from fpga_kernels.models.forms import MatrixForm, broadcasts
from fpga_kernels.models.fusion import Step
from fpga_kernels.models.graph import NBITS, Node
from fpga_kernels.models.lowering import Lowered, Scope, UnsupportedError
from fpga_kernels.models.quantization import dequantizer, number_of

OPERATORS = NBITS, "MatMul", "Gemm", "MatMulInteger"
_NUMBERS = {str(number): number for number in (FLOAT32, FLOAT16, INT8)}


@dataclass(frozen=True, eq=False)
class Product:
    """`rows` vectors times a matrix, plus a `bias`. The problem is that of one launch."""

    step: Step
    problem: Gemv
    weights: Operands
    bias: Array | None
    rows: int

    @property
    def launches(self) -> int:
        return ceil_div(self.rows, self.problem.vectors)

    def on_array(self, x: Array) -> Lowered:
        """The same product on the convolution's engine, which takes floats."""
        w = self.problem.dequantized(self.weights, np.float32).T
        shape = *x.shape[:-1], self.problem.sums
        form = MatrixForm(shape, (x.ndim - 1,), 1, x.shape[:-2], (), (False, False))
        lowered = FloatChain(form, x, w, {}, is_resident=False, bias=self.bias).lowered()
        note = "on the array, which is faster for so many rows; the host dequantizes the weights"
        return replace(lowered, notes=[note], images=None)


def product_of(node: Node, scope: Scope) -> Product:
    """Raises UnsupportedError, with the reason, unless the GEMV can take the node."""
    x, attributes = scope.tensor(node.inputs[0]), node.attributes
    number = _NUMBERS.get(x.dtype.name)
    if number is None or not (x.size and x.ndim) or attributes.get("transA"):
        raise UnsupportedError(f"the GEMV takes rows of {', '.join(_NUMBERS)}")
    if changing := [name for name in node.reads[1:] if name not in scope.static]:
        raise UnsupportedError(f"{changing[0]!r} changes from call to call")
    if dequantizer(node.inputs[0], scope) and node.op != NBITS:
        raise UnsupportedError("its data is quantized too")
    source = dequantizer(node.inputs[1], scope) if node.op in ("MatMul", "Gemm") else None
    if node.op == NBITS:
        matrix, bias_name = _unpacked(node, scope), node.input(5)
    else:
        if node.op == "MatMulInteger" and any(scope.static[n].any() for n in node.reads[2:]):
            raise UnsupportedError("it has zero points")
        matrix, bias_name = _matrix(node, source, scope), node.input(2) * (node.op == "Gemm")
    weights, rows = matrix.operands if matrix.scales.size else {"a": matrix.values}, x[..., 0].size
    bias = scope.static[bias_name] if bias_name else None
    if bias is not None and not broadcasts(bias.shape, (1, len(matrix.values))):
        raise UnsupportedError("its addend differs from row to row")
    try:
        problem = Gemv(
            *(x.shape[-1], len(matrix.values), number, False, attributes.get("alpha", 1.0)),
            beta=0.0 if bias is None else attributes.get("beta", 1.0),
            a_number=matrix.dtype,  # type: ignore[arg-type]
            block=matrix.block,
            has_zero_points=matrix.zero_points is not None,
            batch=ceil_div(rows, ceil_div(rows, MAX_BATCH)),
        )
        wanted = problem.operands
        if not np.isfinite(matrix.scales).all():
            raise UnsupportedError("a scale is not finite")
        weights = {name: wanted[name].checked(name, values) for name, values in weights.items()}
    except InputError as error:
        raise UnsupportedError(str(error).partition(";")[0]) from None
    bias = np.broadcast_to(bias, (1, problem.sums))[0] if problem.beta else None  # type: ignore[arg-type]
    return Product(Step((node,), (source,) if source else ()), problem, weights, bias, rows)


def _unpacked(node: Node, scope: Scope) -> QuantizedMatrix:
    """MatMulNBits has unsigned codes, the first in a byte's lowest bits, around their middle."""
    terms, sums, block = (node.attributes[name] for name in ("K", "N", "block_size"))
    bits, known = node.attributes.get("bits", 4), ("K", "N", "bits", "block_size", "accuracy_level")
    if other := [name for name, value in node.attributes.items() if value and name not in known]:
        raise UnsupportedError(f"the GEMV has no {other[0]}")
    if bits not in (2, 4, 8):
        raise UnsupportedError(f"the GEMV takes 2, 4 or 8 bits, not {bits}")
    if node.input(4) and (scope.static[node.input(4)][:terms] != np.arange(terms) // block).any():
        raise UnsupportedError("its g_idx reorders the blocks")
    blocks = ceil_div(terms, block)

    def codes(position: int, count: int) -> Array:
        packed = scope.static[node.inputs[position]]
        if packed.size % sums or packed.size // sums * 8 // bits < count:
            raise InputError(f"{node.inputs[position]!r} does not suit its K, N and block_size")
        fields = packed.reshape(sums, -1, 1) >> np.arange(0, 8, bits, np.uint8) & (1 << bits) - 1
        return (fields.reshape(sums, -1)[:, :count] - np.uint8(1 << bits - 1)).view(np.int8)

    scales, zeros = scope.static[node.inputs[2]], None
    if scales.size != sums * blocks:
        raise InputError(f"{node.inputs[2]!r} does not suit its K, N and block_size")
    if node.input(3) and (given := scope.static[node.input(3)]).dtype != np.uint8:
        if given.size != scales.size or not np.isin(given, np.arange(1 << bits)).all():
            raise UnsupportedError("its zero points are not whole codes")
        zeros = (given.reshape(sums, blocks) - (1 << bits - 1)).astype(np.int8)
    elif node.input(3):
        zeros = codes(3, blocks)
    number = INT8 if bits == 8 else INT4
    return QuantizedMatrix(codes(1, terms), scales.reshape(sums, blocks), zeros, number, block)


def _matrix(node: Node, source: Node | None, scope: Scope) -> QuantizedMatrix:
    """The second operand, with a row for each sum. Without a `source`, it has no scales."""
    values = scope.static[source.inputs[0] if source else node.inputs[1]]
    if values.ndim != 2 or not values.size:
        raise UnsupportedError("its weights are not one matrix")
    sum_axis = int(not node.attributes.get("transB"))
    rows = np.moveaxis(values, sum_axis, 0)
    if source is None:
        return QuantizedMatrix(rows, np.empty(0), dtype=_plain_number(values))
    number, block = number_of(values.dtype), source.attributes.get("block_size")
    scales, axis = scope.static[source.inputs[1]], source.attributes.get("axis", 1) % 2
    if (axis == sum_axis) == bool(block) and (block or scales.size > 1):
        raise UnsupportedError("its scales do not follow the sums")

    def by_row(given: Array) -> Array:
        if block:
            return np.moveaxis(given, sum_axis, 0)
        return np.broadcast_to(given.reshape(prod(given.shape)), len(rows))

    zeros = by_row(scope.static[source.input(2)]).astype(number.dtype) if source.input(2) else None
    zeros = zeros if zeros is not None and zeros.any() else None
    return QuantizedMatrix(rows.astype(number.dtype), by_row(scales), zeros, number, block or None)


def _plain_number(values: Array) -> Number:
    return _NUMBERS.get(values.dtype.name) or number_of(values.dtype)
