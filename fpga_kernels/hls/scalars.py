"""One lane of a datapath operation, as a C expression.

An integer of any width sits, extended, in 32 or 64 bits, and a float16 as its bits. Arithmetic
that may wrap is done unsigned, since a signed overflow is undefined in C.
"""

from collections.abc import Sequence

import numpy as np

from fpga_kernels.core.expressions import Kind, Size
from fpga_kernels.core.numbers import FLOAT16, Number
from fpga_kernels.dataflow.node import dace_name
from fpga_kernels.dataflow.values import PAIR_BIAS, Value

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^"}
_COMPARISONS = {"lt": "<", "le": "<=", "eq": "=="}


def c_type(number: Number) -> str:
    if number.is_float:
        return {16: "uint", 32: "float", 64: "double"}[number.bits]
    if number.bits <= 32:
        return "int" if number.is_signed else "uint"
    return "fk_long" if number.is_signed else "fk_ulong"


def unsigned_type(number: Number) -> str:
    return "uint" if number.bits <= 32 else "fk_ulong"


def wrapped(code: str, number: Number) -> str:
    """The low bits of the unsigned expression `code`, as a `number`."""
    spare = -number.bits % 32
    if not spare:
        return f"({c_type(number)})({code})"
    if number.is_signed and not number.is_float:
        return f"({c_type(number)})(({code}) << {spare}) >> {spare}"
    return f"({code}) & {hex((1 << number.bits) - 1)}u"


def literal(value: Value) -> str:
    number, bits = value.number, value.attr
    if number == FLOAT16:
        return f"{hex(bits)}u"
    if number.is_float:
        exact = float(np.array(bits, f"uint{number.bits}").view(number.dtype))
        if not np.isfinite(exact):
            return f"fk_{number}_from_bits({hex(bits)}u)"
        return f"({exact!r}{'f' if number.bits == 32 else ''})"
    suffix = ("" if number.is_signed else "u") + ("l" if number.bits > 32 else "")
    if bits == -(1 << 31) or bits == -(1 << 63):
        return f"({bits + 1}{suffix} - 1)"
    return f"({bits}{suffix})" if bits < 0 else f"{bits}{suffix}"


def index_code(size: Size) -> str:
    """An expression of symbols. DaCe's own Min and Max do not take an int with a long."""
    if isinstance(size, int) or size.kind is Kind.SYMBOL:
        return dace_name(str(size))
    args = [index_code(arg) for arg in size.args]
    if size.kind in (Kind.MIN, Kind.MAX):
        code = args.pop()
        for arg in args:
            code = f"FK_{size.kind.name}({arg}, {code})"
        return code
    if size.kind is Kind.MOD:
        return f"({args[0]} & {size.args[1] - 1})"
    return "(" + (" + " if size.kind is Kind.SUM else " * ").join(args).replace("+ -", "- ") + ")"


def operation(value: Value, args: Sequence[str]) -> str:
    """The C for one lane of an elementwise `value`, given its arguments' names."""
    op, number = value.op, value.number
    kind, unsigned = c_type(number), unsigned_type(number)
    if op in _COMPARISONS:
        return f"{args[0]} {_COMPARISONS[op]} {args[1]}"
    if op in ("add", "sub", "mul") and not number.is_float and not _is_exact(value):
        return wrapped(f"({unsigned}){args[0]} {_SIGNS[op]} ({unsigned}){args[1]}", number)
    if op in _SIGNS:
        return f"{args[0]} {_SIGNS[op]} {args[1]}"
    if op == "sqrt":
        return f"FK_SQRT{number.bits}({args[0]})"
    if op == "div" and number.is_float:
        return f"{args[0]} / {args[1]}"
    if op in ("div", "mod"):
        sign = "/" if op == "div" else "%"
        return f"{args[1]} ? ({kind}){args[0]} {sign} ({kind}){args[1]} : 0"
    if op == "product":
        return f"({kind}){args[0]} * ({kind}){args[1]}"
    if op == "pair":
        return f"(int)((uint){args[0]} * (uint){args[1]} + {PAIR_BIAS}u)"
    if op == "shl":
        return wrapped(f"({unsigned}){args[0]} << {args[1]}", number)
    if op == "shr":
        return f"({kind}){args[0]} >> {args[1]}"
    if op == "select":
        return f"{args[0]} ? {args[1]} : {args[2]}"
    source = value.args[0].number
    if op == "bit_length":
        return f"fk_bit_length{32 if source.bits <= 32 else 64}({args[0]})"
    if op == "bitcast":
        if source.is_float and source != FLOAT16:
            return f"({kind})fk_{source}_to_bits({args[0]})"
        if number.is_float and number != FLOAT16:
            return f"fk_{number}_from_bits(({unsigned}){args[0]})"
    elif source.is_float and (not number.is_float or FLOAT16 in (source, number)):
        return f"fk_{source}_to_{number}({args[0]})"
    elif number.is_float or _holds(number, source):
        return f"({kind}){args[0]}"
    return wrapped(f"({unsigned}){args[0]}", number)


def _holds(wide: Number, narrow: Number) -> bool:
    return wide.lowest <= narrow.lowest and narrow.highest <= wide.highest


def _is_exact(value: Value) -> bool:
    """Whether it adds two integers that were widened for the purpose, and so cannot wrap."""
    if value.op != "add" or value.number.bits == 1:
        return False
    half = Number(value.number.kind, value.number.bits - 1)
    return all(
        arg.op == "convert" and not arg.args[0].number.is_float and _holds(half, arg.args[0].number)
        for arg in value.args
    )
