"""Division and square root, with a stage for each bit of the result. They take no multiplier."""

from amaranth.hdl import Cat, Const, Mux, Value

from fpga_kernels.rtl.ieee import (
    FORMATS,
    Format,
    clamp_shift,
    leading_zeros,
    narrow,
    shift_left,
    shift_right,
)
from fpga_kernels.rtl.stages import Stages


def divide_unsigned(stages: Stages, a: Value, b: Value, *, remainder: bool) -> Value:
    """The quotient or the remainder. Both are 0 if `b` is."""
    quotient, rest = _long_division(stages, Const(0, len(b)), a, b)
    return stages.delay(Mux(stages.delay(b.any(), len(a)), rest if remainder else quotient, 0))


def divide(stages: Stages, a: Value, b: Value) -> Value:
    """a / b on IEEE floats: normalise both, divide, normalise by one bit, shift, round."""
    form = FORMATS[len(a)]
    a_zero, b_zero, bits = a[:-1] == 0, b[:-1] == 0, form.precision + 2
    special = form.is_special(a) | form.is_nan(b) | b_zero
    nan = form.is_nan(a) | form.is_nan(b) | form.is_special(a) & form.is_special(b)
    flags = stages.delay(Cat(a[-1] ^ b[-1], special, nan | a_zero & b_zero), bits + 4)
    a_exponent, a_digits = _normalised(stages, form, Mux(form.is_special(b), 0, a))
    b_exponent, b_digits = _normalised(stages, form, b)
    exponent = stages.delay(a_exponent - b_exponent + form.bias, bits)
    digits = Cat(Const(0, bits - 1), a_digits[0])
    quotient, rest = _long_division(stages, Cat(a_digits[1:], Const(0, 1)), digits, b_digits)

    exponent = stages.wire(exponent - ~quotient[-1], "exponent")
    whole = Cat(rest.any(), quotient)
    window, exponent, distance = stages.cut(
        window=Mux(quotient[-1], narrow(whole, bits - 1), whole[:-1]),
        exponent=exponent[: form.exponent_bits + 2],
        distance=clamp_shift(Mux(exponent > 0, 0, 1 - exponent)[:-1], bits),
    )
    shifted = shift_right(stages, window, distance, bits)
    window, exponent = stages.cut(window=narrow(shifted, bits - 1), exponent=exponent)
    return stages.delay(form.pack(flags, exponent, window))


def square_root(stages: Stages, x: Value) -> Value:
    """Of an IEEE float. That of a number below zero is NaN, and that of -0 is -0."""
    form = FORMATS[len(x)]
    negative, bits = x[-1] & x[:-1].any(), form.precision + 1
    flags = Cat(x[-1], form.is_special(x) | negative, form.is_nan(x) | negative)
    exponent, digits = _normalised(stages, form, x)
    doubled = stages.wire(exponent + form.bias, "doubled")
    pending = Cat(Const(0, bits), Mux(doubled[0], Cat(Const(0, 1), digits), digits))
    root, rest = Const(0, 0), Const(0, 0)
    for _ in range(bits):
        raised = stages.wire(Cat(pending[-2:], rest), "raised")
        less = stages.wire(raised - Cat(Const(1, 2), root), "less")
        root, rest = stages.cut(
            root=Cat(~less[-1], root), rest=Mux(less[-1], raised, less)[: len(root) + 2]
        )
        pending = stages.delay(pending[:-2]) if len(pending) > 2 else pending
    exponent = stages.delay(doubled[1 : form.exponent_bits + 1], bits)
    return stages.delay(form.pack(stages.delay(flags, bits + 2), exponent, Cat(rest.any(), root)))


def _normalised(stages: Stages, form: Format, x: Value) -> list[Value]:
    """Two stages give a signed exponent, and a significand whose top bit is set unless it is 0."""
    exponent, digits = form.unpack(stages, stages.wire(x, "operand"))
    zeros, exponent, digits = stages.cut(
        zeros=leading_zeros(stages, digits), exponent=exponent, digits=digits
    )
    return stages.cut(exponent=exponent - zeros, digits=shift_left(digits, zeros))


def _long_division(stages: Stages, rest: Value, digits: Value, divisor: Value) -> list[Value]:
    """The quotient and remainder of Cat(digits, rest), where `rest` is below the divisor."""
    for _ in range(len(digits)):
        raised = stages.wire(Cat(digits[-1], rest), "raised")
        less = stages.wire(raised - divisor, "less")
        digits, rest, divisor = stages.cut(
            digits=Cat(~less[-1], digits[:-1]),
            rest=Mux(less[-1], raised, less)[: len(divisor)],
            divisor=divisor,
        )
    return [digits, rest]
