"""The values of a datapath: small expression graphs that mean the same in C and in RTL.

Nothing is promoted. Both operands of an operation have the same number format, and an operand of
one lane stands for all lanes. Equal expressions are one object, so they are computed once.

    op          args        meaning
    const       -           `attr`, the same in every lane; a float is given by its bits
    index       -           the int32 value of `attr`, an expression of symbols and loop indices
    scalar      -           the run-time argument named `attr`
    counter     -           the counter named `attr`, as this iteration found it
    input       [guard]     the word at connector `attr`; with a false guard no pop, and zero
    lookup      indices...  the word that these address in the buffer at connector `attr`
    add sub mul a, b        integers wrap; floats follow IEEE 754, to nearest even
    div         a, b        of floats, as IEEE 754; of unsigned integers, rounded down
    mod         a, b        the remainder of unsigned integers; like `div`, 0 where `b` is
    sqrt        a           of a float, as IEEE 754
    product     a, b        the exact product of two integers of any formats
    pair        a, b        a·b + 2¹⁵ as an int32, on one multiplier: see `times_pair`
    and or xor  a, b        on the bits of integers
    shl shr     a, amount   by an integer from 0 to bits - 1; `shr` keeps a signed integer's sign
    bit_length  a           a uint7: the bits of a signed integer, less those that repeat its sign
    lt le eq    a, b        a BOOL; false where either is NaN
    select      c, a, b     `a` where the BOOL `c` is set, else `b`
    convert     a           integer to integer wraps; all else rounds to nearest even; a float to
                            an integer also saturates, and takes NaN to 0
    bitcast     a           each lane's bits in another format of the same width
    slice       a           lanes of `a`, from `attr` on
    concat      a, b, ...   the lanes of `a`, then those of `b`, ...
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any, NoReturn
from weakref import WeakValueDictionary

import numpy as np

from fpga_kernels.core.errors import SubsetError
from fpga_kernels.core.expressions import Size
from fpga_kernels.core.formulas import as_size
from fpga_kernels.core.numbers import (
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    Number,
    Word,
    unsigned,
)

_FLOAT_CONVERSIONS = {
    *permutations([INT32, INT64, FLOAT32, FLOAT64], 2),
    *permutations([FLOAT16, FLOAT32]),
}
PAIR, PAIR_BIAS = Number("int", 25), 1 << 15
ON_INTEGERS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": lambda a, b: b and a // b,
    "mod": lambda a, b: b and a % b,
    "product": operator.mul,
    "pair": lambda a, b: a * b + PAIR_BIAS,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
}


def _lacking(name: str) -> Callable[..., NoReturn]:
    def refuse(*_args: object) -> NoReturn:
        raise SubsetError(
            f"a datapath has no {name}; it has + - * / // % & | ^ ~ << >>, comparisons, abs, and "
            "fk.sqrt, fk.minimum, fk.maximum and fk.where"
        )

    return refuse


def _reflected(operation: Callable[[Any, Any], Any]) -> Callable[[Value, Operand], Value]:
    return lambda self, other: operation(as_value(other, self.number), self)


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    """One node of a datapath. Make them with the operators and this module's functions."""

    op: str
    word: Word
    args: tuple[Value, ...] = ()
    attr: Any = None

    def __repr__(self) -> str:
        return f"<{self.op} {self.word}{'' if self.attr is None else f' {self.attr}'}>"

    def __deepcopy__(self, _memo: object) -> Value:
        return self

    def __bool__(self) -> bool:
        raise SubsetError(
            "a datapath value has no truth value in Python; use where(), & and |, or minimum() "
            "and maximum()"
        )

    def __array_ufunc__(self, function: np.ufunc, _method: str, *args: Any, **_options: Any) -> Any:
        """NumPy calls this for its functions, and for an operator with its number on the left."""
        if function not in _NUMPY_OPERATORS:
            _lacking(f"numpy.{function.__name__}")()
        return _NUMPY_OPERATORS[function](as_value(args[0], self.number), *args[1:])

    @property
    def number(self) -> Number:
        return self.word.number

    @property
    def lanes(self) -> int:
        return self.word.lanes

    def is_constant(self, value: int) -> bool:
        return self.op == "const" and self.attr == value

    def __add__(self, other: Operand) -> Value:
        return _binary("add", self, other)

    def __sub__(self, other: Operand) -> Value:
        return _binary("sub", self, other)

    def __mul__(self, other: Operand) -> Value:
        return _binary("mul", self, other)

    def __truediv__(self, other: Operand) -> Value:
        if not self.number.is_float:
            raise SubsetError(f"{self.number} has no /; use //, or convert it to a float with to()")
        return _binary("div", self, other)

    def __floordiv__(self, other: Operand) -> Value:
        return _divided("div", self, other)

    def __mod__(self, other: Operand) -> Value:
        return _divided("mod", self, other)

    def __neg__(self) -> Value:
        if not self.number.is_float:
            return constant(0, self.number) - self
        bits = self.bits_as(unsigned(self.number.bits))
        return (bits ^ 1 << self.number.bits - 1).bits_as(self.number)

    def __abs__(self) -> Value:
        if not self.number.is_float:
            return where(self < 0, -self, self) if self.number.is_signed else self
        bits = self.bits_as(unsigned(self.number.bits))
        return (bits & bits.number.highest >> 1).bits_as(self.number)

    __radd__, __rsub__, __rmul__ = map(_reflected, (operator.add, operator.sub, operator.mul))
    __rand__, __ror__, __rxor__ = map(_reflected, (operator.and_, operator.or_, operator.xor))
    __rtruediv__, __rfloordiv__ = map(_reflected, (operator.truediv, operator.floordiv))
    __rmod__ = _reflected(operator.mod)
    __rlshift__, __rrshift__ = map(_reflected, (operator.lshift, operator.rshift))
    __pow__ = __rpow__ = _lacking("power (**)")
    __matmul__ = __rmatmul__ = _lacking("matrix product (@)")
    __divmod__ = __rdivmod__ = _lacking("divmod")
    __pos__ = _lacking("unary +")
    __round__ = __floor__ = __ceil__ = __trunc__ = _lacking("round, floor or ceil but to()")
    __float__ = __int__ = _lacking("float() or int() but to(), nor any function of `math`")

    def __and__(self, other: Operand) -> Value:
        return _binary("and", self, other)

    def __or__(self, other: Operand) -> Value:
        return _binary("or", self, other)

    def __xor__(self, other: Operand) -> Value:
        return _binary("xor", self, other)

    def __invert__(self) -> Value:
        return self ^ _wrapped(-1, self.number)

    def __lshift__(self, amount: Operand) -> Value:
        return _shift("shl", self, amount)

    def __rshift__(self, amount: Operand) -> Value:
        return _shift("shr", self, amount)

    def __lt__(self, other: Operand) -> Value:
        return _binary("lt", self, other)

    def __le__(self, other: Operand) -> Value:
        return _binary("le", self, other)

    def __gt__(self, other: Operand) -> Value:
        return as_value(other, self.number) < self

    def __ge__(self, other: Operand) -> Value:
        return as_value(other, self.number) <= self

    def equals(self, other: Operand) -> Value:
        return _binary("eq", self, other)

    def times(self, other: Value) -> Value:
        """The exact product of two integers, in a format wide enough for it."""
        bits = self.number.bits + other.number.bits
        if self.number.is_float or other.number.is_float or bits > 64:
            raise SubsetError(f"{self.number} times {other.number} is no integer of 64 bits")
        kind = Number("int" if self.number.is_signed or other.number.is_signed else "uint", bits)
        return _elementwise("product", kind, self, other)

    def times_pair(self, pair: Value) -> Value:
        """Two products from one DSP48, of this int9 and of a PAIR that holds high·2¹⁶ + low.

        The int32 has the product with `high` in its upper half, and that with `low` plus PAIR_BIAS
        in its lower half. For an int8 `low` and any factor from -255 to 255, none borrows.
        """
        if (self.number, pair.number) != (Number("int", 9), PAIR):
            raise SubsetError(
                f"a pair is an int9 times an int25, not {self.number} times {pair.number}"
            )
        return _elementwise("pair", INT32, self, pair)

    def bit_length(self) -> Value:
        """The least n for which this signed integer lies from -2ⁿ to 2ⁿ - 1, as a uint7."""
        if self.number.kind != "int":
            raise SubsetError(f"{self.number} has no bit_length; convert it to a signed integer")
        return node("bit_length", unsigned(7)[self.lanes], self)

    def to(self, number: Number) -> Value:
        """The same value in another format."""
        if number == self.number:
            return self
        if number.is_float or self.number.is_float:
            if (self.number, number) not in _FLOAT_CONVERSIONS:
                by = FLOAT32 if FLOAT16 in (number, self.number) else "int32 or int64"
                raise SubsetError(f"no conversion from {self.number} to {number}; go by {by}")
        elif self.op == "const":
            return node("const", number[self.lanes], attr=_wrapped(self.attr, number))
        return node("convert", number[self.lanes], self)

    def bits_as(self, number: Number) -> Value:
        """The same bits in another format."""
        if number.bits != self.number.bits:
            raise SubsetError(f"{self.number} and {number} differ in width; use to()")
        if not (number.is_float or self.number.is_float):
            return self.to(number)
        return self if number == self.number else node("bitcast", number[self.lanes], self)

    def __iter__(self) -> Iterator[Value]:
        return (self[lane] for lane in range(self.lanes))

    def __getitem__(self, lanes: int | slice) -> Value:
        """One lane, or a run of lanes."""
        chosen = range(self.lanes)[lanes]
        run = range(chosen, chosen + 1) if isinstance(chosen, int) else chosen
        if run.step != 1 or not run:
            raise SubsetError(f"{lanes} is not a run of lanes of {self.word}; use concat()")
        if len(run) == self.lanes:
            return self
        if self.op == "const":
            return node("const", self.number[len(run)], attr=self.attr)
        start = run.start
        for part in self.args if self.op == "concat" else ():
            if start >= 0 and start + len(run) <= part.lanes:
                return part[start : start + len(run)]
            start -= part.lanes
        return node("slice", self.number[len(run)], self, attr=run.start)


Operand = Value | Size | float
_NUMPY_OPERATORS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
}
_nodes: WeakValueDictionary[tuple[object, ...], Value] = WeakValueDictionary()


def node(op: str, word: Word, *args: Value, attr: Any = None) -> Value:
    """The one node with these fields."""
    return _nodes.setdefault((op, word, args, attr), Value(op, word, args, attr))


def constant(value: float, number: Number, lanes: int = 1) -> Value:
    """A constant. An integer that the format cannot hold is refused."""
    if number.is_float:
        bits = np.array(value, number.dtype).view(f"uint{number.bits}")
        return node("const", number[lanes], attr=int(bits))
    if value != int(value) or not number.lowest <= value <= number.highest:
        raise SubsetError(f"{value} is no {number}; convert the other operand with to()")
    return node("const", number[lanes], attr=int(value))


def index(size: Size) -> Value:
    """An expression of symbols and loop indices, as an int32."""
    expression = as_size(size)
    if isinstance(expression, int):
        return constant(expression, INT32)
    return node("index", INT32[1], attr=expression)


def within(position: Size, size: Size) -> Value:
    """Whether an index expression lies from 0 up to, and not including, `size`."""
    return (index(position) >= 0) & (index(position) < size)


def as_value(operand: Operand, number: Number) -> Value:
    """A Python number or an index expression takes on `number`; a value must have it already."""
    if isinstance(operand, int | float | np.number):
        return constant(operand, number)
    if not isinstance(operand, Value):
        return index(operand).to(number)
    if operand.number != number:
        raise SubsetError(f"{operand.number} meets {number}; convert one of them with to()")
    return operand


def where(condition: Value, chosen: Operand, otherwise: Operand) -> Value:
    """`chosen` in the lanes where `condition` is set, and `otherwise` in the rest."""
    typed = [side for side in (chosen, otherwise) if isinstance(side, Value)]
    number = typed[0].number if typed else INT32
    args = as_value(condition, BOOL), as_value(chosen, number), as_value(otherwise, number)
    if condition.op == "const" or args[1] is args[2]:
        return broadcast(args[1] if condition.attr else args[2], _common_lanes(args))
    return _elementwise("select", number, *args)


def concat(parts: Iterable[Value]) -> Value:
    """One word with the lanes of all the parts."""
    first, *rest = parts
    args = [first, *(as_value(part, first.number) for part in rest)]
    word = first.number[sum(part.lanes for part in args)]
    if all(part.op == "const" and part.attr == first.attr for part in args):
        return node("const", word, attr=first.attr)
    return node("concat", word, *args) if rest else first


def broadcast(value: Value, lanes: int) -> Value:
    """A value of one lane, repeated. A value of `lanes` lanes is left as it is."""
    if value.lanes not in (1, lanes):
        raise SubsetError(f"a word of {value.lanes} lanes meets one of {lanes}")
    return concat([value] * (lanes // value.lanes))


def tree_sum(terms: Sequence[Value]) -> Value:
    """Add in pairs. An integer sum gains a bit at each level, up to 32."""
    if len(terms) == 1:
        return terms[0]
    middle = (len(terms) + 1) // 2
    left, right = tree_sum(terms[:middle]), tree_sum(terms[middle:])
    if left.number.is_float:
        return left + right
    bits = max(left.number.bits, right.number.bits)
    wider = Number(left.number.kind, bits + (bits < 32))
    return left.to(wider) + right.to(wider)


def _wrapped(value: int, number: Number) -> int:
    return (value - number.lowest) % (1 << number.bits) + number.lowest


def _common_lanes(args: Sequence[Value]) -> int:
    lanes = {arg.lanes for arg in args}
    if len(lanes - {1}) > 1:
        raise SubsetError(f"words of {' and '.join(map(str, sorted(lanes - {1})))} lanes meet")
    return max(lanes)


def _elementwise(op: str, number: Number, *args: Value) -> Value:
    word = number[_common_lanes(args)]
    if op in ON_INTEGERS and all(arg.op == "const" and not arg.number.is_float for arg in args):
        result = ON_INTEGERS[op](args[0].attr, args[1].attr)
        return node("const", word, attr=_wrapped(result, number))
    return node(op, word, *args)


def _binary(op: str, left: Value, other: Operand) -> Value:
    number, right = left.number, as_value(other, left.number)
    if number == FLOAT16 or (number.is_float and op in ("and", "or", "xor")):
        raise SubsetError(f"{number} has no {op}; use to() or bits_as() first")
    if op in ("lt", "le", "eq"):
        return _elementwise(op, BOOL, left, right)
    if not number.is_float:
        ones = _wrapped(-1, number)
        neutral, absorbing = {"and": (ones, 0), "or": (0, ones), "mul": (1, 0)}.get(op, (0, None))
        for kept, fixed in [(left, right)] + [(right, left)] * (op != "sub"):
            if fixed.op == "const" and fixed.attr in (neutral, absorbing):
                result = kept if fixed.attr == neutral else fixed
                return broadcast(result, _common_lanes([left, right]))
    return _elementwise(op, number, left, right)


def _divided(op: str, a: Value, other: Operand) -> Value:
    """Python's // or %, on one unsigned divider. As in NumPy, a divisor of 0 gives 0."""
    number, b = a.number, as_value(other, a.number)
    if number.is_float:
        raise SubsetError(f"{number} has no // or %; use /, or convert it to an integer with to()")
    if b.op == "const" and b.attr > 0 and b.attr.bit_count() == 1:
        result = a >> b.attr.bit_length() - 1 if op == "div" else a & b.attr - 1
        return broadcast(result, _common_lanes([a, b]))
    if not number.is_signed:
        return _elementwise(op, number, a, b)
    plain = unsigned(number.bits)
    is_negative = ((a < 0) ^ (b < 0)) & ~a.equals(0) & ~b.equals(0)
    divisor = abs(b).to(plain)
    result = _elementwise(op, plain, abs(a).to(plain) - is_negative.to(plain), divisor)
    result = where(is_negative, ~result + (divisor if op == "mod" else 0), result).to(number)
    return where(b < 0, -result, result) if op == "mod" else result


def _shift(op: str, value: Value, amount: Operand) -> Value:
    places = amount if isinstance(amount, Value) else as_value(amount, INT32)
    if value.number.is_float or places.number.is_float:
        raise SubsetError("only integers shift; use bits_as() first")
    if places.op == "const" and not 0 <= places.attr < value.number.bits:
        raise SubsetError(f"{value.number} cannot shift by {places.attr} places")
    if places.is_constant(0):
        return broadcast(value, _common_lanes([value, places]))
    return _elementwise(op, value.number, value, places)


def in_order(roots: Iterable[Value]) -> list[Value]:
    """The roots and all that they depend on, each after its arguments."""
    seen: dict[Value, None] = {}

    def visit(value: Value) -> None:
        if value not in seen:
            for arg in value.args:
                visit(arg)
            seen[value] = None

    for root in roots:
        visit(root)
    return list(seen)


def rebuilt(roots: Iterable[Value], change: Callable[[Value], Value]) -> dict[Value, Value]:
    """What each node becomes if `change` is applied to all, each after its arguments."""
    new: dict[Value, Value] = {}
    for old in in_order(roots):
        new[old] = change(node(old.op, old.word, *(new[arg] for arg in old.args), attr=old.attr))
    return new
