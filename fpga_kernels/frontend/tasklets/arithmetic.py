"""C's operators and conversions, on datapath values of one lane.

What C spells with masks, shifts and promotions becomes the narrow operation that it stands for.
"""

import operator
from collections.abc import Callable, Set
from typing import Any

import numpy as np

from fpga_kernels.core.errors import SubsetError
from fpga_kernels.core.expressions import Max, Min, Size, names_in
from fpga_kernels.core.numbers import BOOL, FLOAT32, FLOAT64, INT32, INT64, Number, unsigned
from fpga_kernels.dataflow.functions import sqrt
from fpga_kernels.dataflow.values import Value, constant, index, where

_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor}
_COMPARISONS: dict[str, Callable[[Value, Value], Value]] = {
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    **{"==": Value.equals, "!=": lambda a, b: ~a.equals(b)},
}
_ON_SIZES = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}


def literal(value: Any) -> Value:
    """A Python or NumPy number, with the type that it has as C's literal."""
    if isinstance(value, bool | np.bool_):
        return constant(int(value), BOOL)
    if isinstance(value, int | np.integer):
        return constant(int(value), INT32 if INT32.lowest <= value <= INT32.highest else INT64)
    if isinstance(value, float | np.floating):
        return constant(float(value), FLOAT32 if isinstance(value, np.float32) else FLOAT64)
    raise SubsetError(f"{value!r:.40} is no real number")


def number_in(value: Value) -> Any:
    """A constant's value; None for anything else."""
    if value.op != "const" or not value.number.is_float:
        return value.attr if value.op == "const" else None
    return np.array(value.attr, f"uint{value.number.bits}").view(value.number.dtype)[()]


def size_in(value: Value) -> Size | None:
    """The expression of symbols and indices that an integer is, if it is one."""
    if value.op in ("const", "index") and not value.number.is_float:
        size: Size = value.attr
        return size
    if value.op == "convert" and value.number in (INT32, INT64, unsigned(32)):
        return size_in(value.args[0])
    sizes = list(map(size_in, value.args)) if value.op in _ON_SIZES else [None]
    return None if None in sizes else _ON_SIZES[value.op](*sizes)


def cast(value: Value, number: Number) -> Value:
    """As C converts: a float loses its fraction on the way to an integer."""
    if number == BOOL:
        return truth(value)
    source = _unwidened(value)
    if not (value.number.is_float or number.is_float):
        is_undone = value.op == "convert" and value.number.bits >= number.bits
        return (value.args[0] if is_undone and not _from_float(value) else source).to(number)
    if number.is_float and value.op == "const":
        with np.errstate(over="ignore"):
            return constant(number_in(value), number)
    if number.is_float and value.number.is_float:
        return value.to(number)
    whole = INT32 if _holds(INT32, source.number if number.is_float else number) else INT64
    if unsigned(64) in (number, source.number):
        raise SubsetError("a datapath converts no uint64 to or from a float; use int64")
    if number.is_float:
        return source.to(whole).to(number)
    nearest = value.to(whole)
    is_beyond = abs(nearest.to(value.number)) > abs(value)
    return where(is_beyond, nearest + where(value < 0, constant(1, whole), -1), nearest).to(number)


def truth(value: Value) -> Value:
    flag = _unwidened(value)
    return flag if flag.number == BOOL else ~flag.equals(0)


def choice(condition: Value, chosen: Value, otherwise: Value) -> Value:
    if chosen.number != otherwise.number:
        chosen, otherwise = _promoted(chosen, otherwise)
    return where(truth(condition), chosen, otherwise)


def unary(sign: str, value: Value) -> Value:
    if sign == "!":
        return ~truth(value)
    (value,) = _promoted(value)
    if sign == "-" and value.op == "const" and value.number.is_float:
        return constant(-number_in(value), value.number)
    return -value if sign == "-" else ~value if sign == "~" else value


def binary(sign: str, a: Value, b: Value, varying: Set[str] = frozenset()) -> Value:
    """C's operator; or "//" and "mod", which are Python's. `varying` names the loops' indices."""
    if sign in ("&&", "||"):
        return truth(a) & truth(b) if sign == "&&" else truth(a) | truth(b)
    if sign in ("<<", ">>"):
        return _shifted(sign, _promoted(a)[0], b)
    a, b = _promoted(a, b)
    if sign in _COMPARISONS:
        return _COMPARISONS[sign](a, b)
    if sign in _BITWISE:
        return _masked(sign, a, b)
    if a.number.is_float:
        return _on_floats(sign, a, b)
    if sign in ("//", "mod") or (sign in "/%" and not a.number.is_signed):
        return a // b if sign in ("/", "//") else a % b
    if sign in "/%":
        result = abs(a) // abs(b) if sign == "/" else abs(a) % abs(b)
        return where((a < 0) ^ (b < 0) if sign == "/" else a < 0, -result, result)
    result = _ARITHMETIC[sign](a, b)
    size = size_in(result) if a.number.bits == 32 and result.op != "const" else None
    is_affine = sign != "*" or not all(names_in(size_in(each) or 0) & varying for each in (a, b))
    return result if size is None or not is_affine else index(size).to(a.number)


def call(name: str, args: list[Value], varying: Set[str]) -> Value:
    """One of the functions that a datapath has."""
    plain = name.lower().removeprefix("fk_").removeprefix("f").removesuffix("f")
    if plain in ("min", "max") and len(args) > 1:
        a, b = _promoted(args[0], args[1] if len(args) == 2 else call(name, args[1:], varying))
        sizes = [size for size in map(size_in, (a, b)) if size is not None]
        if len(sizes) == 2 and a.number == INT32 and names_in(*sizes).isdisjoint(varying):
            return index((Min if plain == "min" else Max)(*sizes))
        return where(a < b if plain == "min" else a > b, a, b)
    if plain == "abs" and len(args) == 1:
        return abs(_promoted(*args)[0])
    if plain == "sqrt" and len(args) == 1:
        return sqrt(args[0] if args[0].number.is_float else cast(args[0], FLOAT64))
    if plain == "reciprocal" and len(args) == 1:
        return binary("/", literal(1), args[0])
    raise SubsetError(
        f"a datapath has no function {name}; it has abs, min, max and sqrt, and conversions"
    )


def power(base: Value, exponent: Value) -> Value:
    times = number_in(exponent)
    if times == 0.5:
        return call("sqrt", [base], frozenset())
    if times not in range(-16, 17):
        raise SubsetError("a datapath has no power (**) but by 0.5, or by a whole number up to 16")
    result = base if times else literal(1)
    for _ in range(abs(int(times)) - 1):
        result = binary("*", result, base)
    return binary("/", literal(1), result) if times < 0 else result


def _holds(wide: Number, narrow: Number) -> bool:
    return wide.lowest <= narrow.lowest and narrow.highest <= wide.highest


def _from_float(value: Value) -> bool:
    return value.args[0].number.is_float


def _unwidened(value: Value) -> Value:
    """The narrowest integer that has the same value."""
    while value.op == "convert" and not (value.number.is_float or _from_float(value)):
        if not _holds(value.number, value.args[0].number):
            break
        value = value.args[0]
    return value


def _promoted(*values: Value) -> list[Value]:
    """C's usual arithmetic conversions."""
    numbers = [each.number if each.number.bits >= 32 else INT32 for each in values]
    common = max(numbers, key=lambda each: (each.is_float, each.bits, not each.is_signed))
    return [cast(each, common) for each in values]


def _on_floats(sign: str, a: Value, b: Value) -> Value:
    if sign not in _ARITHMETIC:
        raise SubsetError("a datapath has no // or % on floats")
    with np.errstate(all="ignore"):
        if a.op == b.op == "const":
            return constant(_ARITHMETIC[sign](number_in(a), number_in(b)), a.number)
        if sign == "/" and b.op == "const":
            inverse = a.number.dtype.type(1) / number_in(b)
            if abs(np.frexp(number_in(b))[0]) == 0.5 and np.isfinite(inverse):
                return a * inverse
    result: Value = _ARITHMETIC[sign](a, b)
    return result


def _masked(sign: str, a: Value, b: Value) -> Value:
    flags = [_unwidened(each) for each in (a, b)]
    result: Value = _BITWISE[sign](a, b)
    if result.op == "const":
        return result
    if all(each.number == BOOL or number_in(each) in (0, 1) for each in flags):
        result = _BITWISE[sign](*(each.to(BOOL) for each in flags))
    elif sign == "&" and b.op == "const" and b.attr > 0 and not b.attr & b.attr + 1:
        result = a.to(unsigned(b.attr.bit_length()))
    return result.to(a.number)


def _shifted(sign: str, value: Value, places: Value) -> Value:
    inner = value.args[0] if value.op == "convert" and not _from_float(value) else value
    is_cut = inner.op == "shl" and inner.number.bits == value.number.bits and places.op == "const"
    if sign == ">>" and is_cut and inner.args[1].is_constant(places.attr):
        narrow = Number(value.number.kind, value.number.bits - places.attr)
        return inner.args[0].to(narrow).to(value.number)
    return value << places if sign == "<<" else value >> places
