"""What each operation of a datapath takes in our RTL: its cycles, and its hard multipliers."""

import math
from typing import NamedTuple

import numpy as np

from fpga_kernels.core.numbers import Number, unsigned
from fpga_kernels.core.sizes import ceil_div
from fpga_kernels.dataflow.values import Value

FLOAT_ADD_CYCLES = 7
FLOAT_MULTIPLY_CYCLES = {32: 7, 64: 9}
"""By the format's bits: wider significands have more partial products to sum."""
FLOAT_RESCALE_CYCLES = 3
"""From one float format to another, or times a constant power of two."""
FLOAT_INTEGER_CYCLES = 4
"""From a float to an integer, or back."""

MULTIPLIER_BITS = 18
"""The widest operand of one hard multiplier."""
PAIRED_BITS, PAIR_CYCLES = 5, 2
"""Of operands up to so many bits, one multiplier makes two products, in so many cycles."""
TRAVEL_CYCLES = 1
"""An array's multipliers lie all over the chip, so a product gets a cycle to reach its adder."""

_SIGNIFICANDS = {32: unsigned(24), 64: unsigned(53)}


class Factor(NamedTuple):
    """An operand of an integer product: its place among the arguments, and its narrowest format."""

    position: int
    number: Number


def latency(node: Value) -> int:
    """Enabled cycles from a node's arguments to its result: 0 for wiring, else at least 1."""
    if is_float_unit(node):
        return _float_cycles(node)
    if node.op in ("mul", "product"):
        return _product_cycles(node)
    if node.op in ("div", "mod"):
        return node.number.bits + 1
    if node.op == "pair":
        return 1 + TRAVEL_CYCLES
    if node.op in ("shl", "shr"):
        return int(node.args[1].op != "const")
    return int(bool(node.args) and node.op not in ("convert", "bitcast", "slice", "concat"))


def multipliers(node: Value) -> list[tuple[int, int]]:
    """The widths of the signed operands of each hard multiplier that a node takes."""
    if node.op == "pair":
        return node.lanes * [(node.args[0].number.bits, node.args[1].number.bits)]
    if node.op not in ("mul", "product"):
        return []
    if node.number.is_float:
        a = b = _SIGNIFICANDS[node.number.bits]
        count, bits = 0 if power_of_two_factor(node) else node.lanes, 2 * a.bits
    else:
        (first, a), (_, b) = factors(node)
        count, bits = ceil_div(node.lanes, 2 if is_paired(node) else 1), node.number.bits
        if node.args[first].op == "const":
            return []
    return count * [(_signed_bits(a, i), _signed_bits(b, j)) for i, j in tiles(a, b, bits)]


def _signed_bits(number: Number, piece: range) -> int:
    return len(piece) + (piece.stop < number.bits or not number.is_signed)


def is_float_unit(node: Value) -> bool:
    if node.op == "convert":
        return node.number.is_float or node.args[0].number.is_float
    return node.op in ("add", "sub", "mul", "div", "sqrt") and node.number.is_float


def power_of_two_factor(node: Value) -> tuple[int, float] | None:
    """The position and the value of a float product's argument that is ±2ⁿ, if it has one."""
    for position, arg in enumerate(node.args):
        if arg.op == "const":
            value = float(np.array(arg.attr, f"uint{arg.number.bits}").view(arg.number.dtype))
            if abs(math.frexp(value)[0]) == 0.5:
                return position, value
    return None


def _float_cycles(node: Value) -> int:
    if node.op == "convert":
        both = node.number.is_float and node.args[0].number.is_float
        return FLOAT_RESCALE_CYCLES if both else FLOAT_INTEGER_CYCLES
    if node.op in ("div", "sqrt"):
        return _SIGNIFICANDS[node.number.bits].bits + (7 if node.op == "div" else 4)
    if node.op != "mul":
        return FLOAT_ADD_CYCLES
    is_rescaling = power_of_two_factor(node) is not None
    return FLOAT_RESCALE_CYCLES if is_rescaling else FLOAT_MULTIPLY_CYCLES[node.number.bits]


def factors(node: Value) -> list[Factor]:
    """The operands of an integer product. One that is constant or broadcast is first."""
    order = sorted((0, 1), key=lambda i: (node.args[i].op != "const", not _uniform(node.args[i])))
    return [Factor(i, _narrowest(node.args[i])) for i in order]


def _narrowest(value: Value) -> Number:
    if value.op == "convert" and not value.args[0].number.is_float:
        inner = _narrowest(value.args[0])
        if value.number.lowest <= inner.lowest and inner.highest <= value.number.highest:
            return inner
    if value.op == "slice" or (value.op == "concat" and len(set(value.args)) == 1):
        return _narrowest(value.args[0])
    return value.number


def _uniform(value: Value) -> bool:
    """Whether all lanes are known to be equal."""
    if value.op == "concat":
        return len(set(value.args)) == 1 and _uniform(value.args[0])
    return value.lanes == 1 or (value.op == "convert" and _uniform(value.args[0]))


def is_paired(node: Value) -> bool:
    """Whether two lanes of an integer product share each multiplier."""
    (_, a), (_, b) = factors(node)
    return max(a.bits, b.bits) <= PAIRED_BITS and is_broadcast(node)


def is_broadcast(node: Value) -> bool:
    """Whether several lanes of an integer product share an operand."""
    return node.lanes > 1 and _uniform(node.args[factors(node)[0].position])


def _product_cycles(node: Value) -> int:
    (first, a), (_, b) = factors(node)
    if node.args[first].op == "const":
        return scale_cycles(node.args[first].attr, node.number.bits)
    if is_paired(node):
        return PAIR_CYCLES
    pieces = len(tiles(a, b, node.number.bits))
    return is_broadcast(node) + 1 + _tree_cycles(pieces) + TRAVEL_CYCLES


def scale_cycles(factor: int, bits: int) -> int:
    """Cycles to multiply by a constant, with shifts and adds."""
    digits = signed_digits(factor, bits)
    return _tree_cycles(len(digits)) if len(digits) > 1 else sum(digit < 0 for _, digit in digits)


def signed_digits(factor: int, bits: int) -> list[tuple[int, int]]:
    """The non-adjacent form, as (position, 1 or -1): the fewest terms that sum to `factor`."""
    digits = []
    for place in range(bits):
        if factor & 1:
            digits.append((place, 2 - factor % 4))
            factor -= digits[-1][1]
        factor >>= 1
    return digits


def tiles(a: Number, b: Number, bits: int) -> list[tuple[range, range]]:
    """The bits of `a` and `b` that each multiplier takes for a product's low `bits` bits."""
    found = [(i, j) for i in _pieces(a, b) for j in _pieces(b, a) if i.start + j.start < bits]
    return sorted(found, key=lambda tile: tile[0].start + tile[1].start)


def _pieces(number: Number, other: Number) -> list[range]:
    """About equally wide, since an unsigned piece of the full width takes two Xilinx blocks."""
    # A signed multiplier spends a bit on the sign, even of a piece that has none.
    digits = max(1, number.bits - number.is_signed)
    count = ceil_div(digits, MULTIPLIER_BITS - (number.is_signed or other.is_signed))
    starts = range(0, digits, ceil_div(digits, count))
    return list(map(range, starts, [*starts[1:], number.bits]))


def _tree_cycles(terms: int) -> int:
    return (terms - 1).bit_length()
