"""The hardware of each pure node of a datapath.

Arguments and results are lists with one unsigned bit vector for each lane. Convert a design with
`units.to_rtlil`, which elaborates each kind of floating-point unit only once.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Shape
from amaranth.hdl import Value as Bits

from fpga_kernels.core.errors import SubsetError
from fpga_kernels.core.numbers import Number
from fpga_kernels.dataflow.operators import (
    TRAVEL_CYCLES,
    factors,
    is_broadcast,
    is_float_unit,
    is_paired,
    latency,
    power_of_two_factor,
)
from fpga_kernels.dataflow.values import ON_INTEGERS, Value
from fpga_kernels.rtl import floats, products, recurrences
from fpga_kernels.rtl.logic import resized
from fpga_kernels.rtl.stages import Stages
from fpga_kernels.rtl.units import Unit

Lanes = list[Bits]

_ON_INTEGERS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "product": operator.mul,
    "pair": ON_INTEGERS["pair"],
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
    "convert": lambda a: a,
}
_ON_FLOATS: dict[str, Callable[..., Any]] = {
    "lt": floats.less,
    "le": lambda a, b: floats.less(a, b) | floats.equal(a, b),
    "eq": floats.equal,
}
_FLOAT_UNITS: dict[str, Callable[..., Bits]] = {
    "add": floats.add,
    "sub": floats.subtract,
    "mul": floats.multiply,
    "div": recurrences.divide,
    "sqrt": recurrences.square_root,
}


def lower(m: Module, node: Value, args: Sequence[Lanes], enable: Bits) -> Lanes:
    """Add a node's hardware to `m`. The result is valid `latency(node)` enabled cycles later."""
    if is_float_unit(node):
        unit, positions = _float_unit(node)
        operands = _by_lane(node, [args[position] for position in positions])
        return [unit.add_to(m, lane, enable) for lane in operands]
    if node.op in ("div", "mod"):
        divide = partial(recurrences.divide_unsigned, remainder=node.op == "mod")
        unit = Unit(f"{node.number}_{node.op}", latency(node), node.number.bits, divide)
        return [unit.add_to(m, lane, enable) for lane in _by_lane(node, args)]
    stages = Stages(m, enable)
    if node.op in ("mul", "product"):
        return [_fit(lane, node.number) for lane in _lower_product(stages, node, args)]
    return [stages.delay(lane, latency(node)) for lane in lower_now(node, args)]


def lower_now(node: Value, args: Sequence[Lanes]) -> Lanes:
    """A node's result in the same cycle. Floats can be compared and moved, but no more."""
    if is_float_unit(node) or node.op in ("div", "mod"):
        raise SubsetError(f"{node} takes several cycles, so no counter can depend on it")
    if node.op == "const":
        return [_fit(Const(node.attr), node.number)] * node.lanes
    if node.op == "slice":
        return args[0][node.attr : node.attr + node.lanes]
    if node.op == "concat":
        return [lane for arg in args for lane in arg]
    return [_fit(_combinational(node, lane), node.number) for lane in _by_lane(node, args)]


def _combinational(node: Value, args: Sequence[Bits]) -> Bits:
    if node.op == "select":
        return Mux(*args)
    if node.op == "bitcast":
        return args[0]
    if node.op == "bit_length":
        return _bit_length(args[0])
    if node.args[0].number.is_float:
        return _ON_FLOATS[node.op](*args)
    typed = [_typed(bits, arg.number) for bits, arg in zip(args, node.args, strict=True)]
    if node.op not in ("shl", "shr"):
        return _ON_INTEGERS[node.op](*typed)
    value, amount = typed[0], node.args[1]
    if amount.op == "const":
        return (value.shift_left if node.op == "shl" else value.shift_right)(amount.attr)
    places = args[1][: (len(value) - 1).bit_length()]
    return value << places if node.op == "shl" else value >> places


def _bit_length(value: Bits) -> Bits:
    """It is where the highest two neighbouring bits differ. A tree of halves finds those."""

    def highest(flags: Sequence[Bits]) -> tuple[Bits, Bits]:
        if len(flags) == 1:
            return flags[0], Const(0, 0)
        half = 1 << (len(flags) - 1).bit_length() - 1
        (in_low, low), (in_high, high) = highest(flags[:half]), highest(flags[half:])
        return in_low | in_high, Cat(Mux(in_high, high, low), in_high)

    return highest([Const(0), *(value[at] ^ value[at + 1] for at in range(len(value) - 1))])[1]


def _by_lane(node: Value, args: Sequence[Lanes]) -> list[Lanes]:
    return [[arg[lane % len(arg)] for arg in args] for lane in range(node.lanes)]


def _shape(number: Number) -> Shape:
    return Shape(number.bits, number.kind == "int")


def _typed(bits: Bits, number: Number) -> Bits:
    return bits.as_signed() if number.kind == "int" else bits


def _fit(value: Bits, number: Number) -> Bits:
    """Wrap or extend a value, since Amaranth widens every result until it is exact."""
    if isinstance(value, Const):
        return Const(value.value % (1 << number.bits), number.bits)
    return value if value.shape() == Shape(number.bits) else resized(value, number.bits)


# Integer products


def _lower_product(stages: Stages, node: Value, args: Sequence[Lanes]) -> Lanes:
    operands, bits = factors(node), node.number.bits
    a, b = (
        [_typed(lane[i][: number.bits], number) for lane in _by_lane(node, args)]
        for i, number in operands
    )
    first = node.args[operands[0].position]
    if first.op == "const":
        return [products.scale(stages, lane, first.attr, bits) for lane in b]
    if is_paired(node):
        pairs = zip(b[0::2], [*b[1::2], Const(0)], strict=False)
        results = [lane for pair in pairs for lane in products.multiply_pair(stages, a[0], *pair)]
        return results[: node.lanes]
    if is_broadcast(node):
        a, b = [stages.own_copy(x) for x in a], [stages.delay(y) for y in b]
    results = [products.multiply(stages, x, y, bits) for x, y in zip(a, b, strict=True)]
    return [stages.delay(_fit(lane, node.number), TRAVEL_CYCLES) for lane in results]


# Floating-point units


def _float_unit(node: Value) -> tuple[Unit, Sequence[int]]:
    """The unit for one lane of a node, and the positions of the arguments that it takes."""
    number, bits, source = node.number, node.number.bits, node.args[0].number
    name, positions = f"{number}_{node.op}", list(range(len(node.args)))
    build: Callable[..., Bits]
    if node.op == "convert":
        name, positions, build = f"{source}_to_{number}", [0], _converter(source, number)
    elif node.op == "mul" and (found := power_of_two_factor(node)):
        position, factor = found
        name, positions = f"{number}_times_{node.args[position].attr:x}", [1 - position]
        power = math.frexp(factor)[1] - 1
        build = partial(floats.rescale, bits=bits, power=power, negative=factor < 0)
    else:
        build = _FLOAT_UNITS[node.op]
    return Unit(name, latency(node), bits, build), positions


def _converter(source: Number, target: Number) -> Callable[..., Bits]:
    if not target.is_float:
        return partial(floats.to_integer, shape=_shape(target))
    if not source.is_float:
        return partial(floats.from_integer, signed=source.is_signed, bits=target.bits)
    return partial(floats.rescale, bits=target.bits)
