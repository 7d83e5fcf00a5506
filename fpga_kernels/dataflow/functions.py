"""Functions of datapath values that are made of its operations. Each gives what NumPy's does."""

from fpga_kernels.core.errors import SubsetError
from fpga_kernels.core.numbers import FLOAT32, FLOAT64
from fpga_kernels.dataflow.values import Operand, Value, as_value, node, where


def minimum(a: Operand, b: Operand) -> Value:
    """The lesser in each lane; NaN if either is."""
    a, b = _alike(a, b)
    return where((a <= b) | _is_nan(a), a, b)


def maximum(a: Operand, b: Operand) -> Value:
    """The greater in each lane; NaN if either is."""
    a, b = _alike(a, b)
    return where((a >= b) | _is_nan(a), a, b)


def sqrt(value: Value) -> Value:
    """The square root, rounded to nearest even."""
    if not isinstance(value, Value) or value.number not in (FLOAT32, FLOAT64):
        raise SubsetError(f"{value!r} has no sqrt; convert it to float32 or float64 with to()")
    return node("sqrt", value.word, value)


def _is_nan(value: Value) -> Operand:
    return ~value.equals(value) if value.number.is_float else 0


def _alike(a: Operand, b: Operand) -> tuple[Value, Value]:
    typed = next((each for each in (a, b) if isinstance(each, Value)), None)
    if typed is None:
        raise SubsetError("neither operand is a datapath value; for sizes, use Min or Max")
    return as_value(a, typed.number), as_value(b, typed.number)
