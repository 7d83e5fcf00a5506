"""Requantization to 8 bits or fewer on integer logic, with the very results of float32 arithmetic.

Such a result shows only values from 1/2 to 256: less rounds to zero, and more saturates. So a
product is shifted to a fixed point, and float32's roundings to 24 bits are done on integers.
Negative numbers stay in two's complement, since rounding to the nearest even is symmetric.
"""

import math
from collections.abc import Callable

from fpga_kernels.core.numbers import BOOL, INT32, UINT32, signed, unsigned
from fpga_kernels.dataflow.values import Value, constant, where

_DIGITS = 24
"""The bits of a float32's significand."""
_BIAS = 127
_SHOWN = 8
"""A value of 2⁸ or more saturates the result, whatever the zero point."""
ROUNDED = signed(_SHOWN + 3)
"""Holds what is shown, times a significand below 2, plus a zero point."""

_GUARD = 3
"""The bits that a sum keeps below its larger term: two to round by, and a sticky one."""
_TERM = signed(_SHOWN + _DIGITS + 1)
_SUM = signed(_TERM.bits + 1 + _GUARD)
_SUM_POINT = _SUM.bits
"""With so many bits of fraction, a sum that is not shifted at all rounds to zero."""
_SUM_PLACES = _SUM_POINT + _SHOWN
RESIDUAL_HIGHEST = {
    "swaps_terms": 1,
    "major_digits": 2**_DIGITS - 1,
    "minor_digits": 2**_DIGITS - 1,
    "major_places": _SUM_PLACES,
    "minor_places": _SUM_PLACES,
    "minor_gap": _TERM.bits + _GUARD - 1,
}
"""The symbols that `residual_settings` gives, and the most that each can be."""


def scaled(sums: Value, scale: Value, zero_point: Value) -> Value:
    """round(float32(sums) · scale) + zero_point, or an end of ROUNDED if that is out of sight."""
    bits = scale.bits_as(UINT32)
    exponent = (bits >> _DIGITS - 1).to(unsigned(8))
    fraction = bits.to(unsigned(_DIGITS - 1))
    digits = (fraction.to(unsigned(_DIGITS)) | 1 << _DIGITS - 1).to(signed(_DIGITS + 1))
    significand = where((bits >> 31).to(BOOL), constant(0, digits.number) - digits, digits)

    # Up to this exponent no int32 gives more than 1/2. NaN gives zero too, so it counts as that.
    point = INT32.bits + 1
    least, most_places = _BIAS - point, point + _SHOWN
    is_zero = (exponent < least) | exponent.equals(255) & ~fraction.equals(0)
    places = where(exponent < least + most_places, exponent - least, most_places)
    shifted, fits = _shifted(
        _as_float32(sums, INT32.bits + 1), where(is_zero, 0, places), most_places
    )

    # From 1/4 on, a float32 has no bits below these. Anything less rounds to zero.
    kept = _DIGITS + 1
    product = (shifted >> point - kept).to(signed(1 + _SHOWN + kept)).times(significand)
    rounded = _rounded(product, kept + _DIGITS - 1, zero_point)
    return _or_saturated(rounded, fits, _is_negative(sums) ^ (bits >> 31).to(BOOL))


def residual_settings(first: float, second: float) -> dict[str, int]:
    """Two finite float32 ratios, as `summed` takes them. The major has the larger exponent."""

    def parted(ratio: float) -> tuple[int, int]:
        fraction, exponent = math.frexp(ratio)
        return exponent - _DIGITS if ratio else -1000, int(fraction * 2**_DIGITS)

    def places(exponent: int) -> int:
        return min(max(exponent - _GUARD + _SUM_POINT, 0), _SUM_PLACES)

    minor, major = sorted([parted(first), parted(second)])
    return {
        "swaps_terms": int(parted(first) != major),
        "major_digits": major[1],
        "minor_digits": minor[1],
        "major_places": places(major[0]),
        "minor_places": places(minor[0]),
        "minor_gap": min(major[0] - minor[0], RESIDUAL_HIGHEST["minor_gap"]),
    }


def summed(
    first: Value, second: Value, setting: Callable[[str], Value], zero_point: Value
) -> Value:
    """round(first · one ratio + second · the other) + zero_point, for factors from -255 to 255.

    `setting` gives the symbols of `residual_settings`.
    """

    def given(name: str) -> Value:
        return setting(name).to(unsigned(RESIDUAL_HIGHEST[name].bit_length()))

    def term(factor: Value, name: str) -> Value:
        product = factor.to(signed(_SHOWN + 1)).times(given(f"{name}_digits"))
        return _as_float32(product, _TERM.bits).to(signed(_TERM.bits + _GUARD)) << _GUARD

    swaps = given("swaps_terms")
    major, minor = where(swaps, second, first), where(swaps, first, second)
    # Beside a major term of zero, the minor one must keep all of its bits.
    is_alone = major.equals(0)
    gap = where(is_alone, 0, given("minor_gap"))
    places = where(is_alone, given("minor_places"), given("major_places"))

    whole = term(minor, "minor")
    is_exact = (whole & ~(constant(-1, whole.number) << gap)).equals(0)
    total = term(major, "major").to(_SUM) + (whole >> gap).to(_SUM)
    total = total >> 1 << 1 | (total.to(BOOL) | ~is_exact).to(_SUM)
    shifted, fits = _shifted(total, places, _SUM_PLACES)
    return _or_saturated(_rounded(shifted, _SUM_POINT, zero_point), fits, _is_negative(total))


def _as_float32(value: Value, bits: int) -> Value:
    """An integer rounded to 24 significant bits, ties to even, in a format of so many bits."""
    spare = value.number.bits - 1 - _DIGITS
    top = (value >> _DIGITS).to(signed(spare + 1))
    dropped = top.bit_length().to(unsigned(spare.bit_length()))
    mask = constant(2**spare - 1, unsigned(2 * spare)) << dropped >> spare
    is_odd = (value.to(unsigned(spare + 1)) >> dropped).to(BOOL)
    bias = mask.to(unsigned(spare + 1)) + is_odd.to(unsigned(spare + 1)) >> 1
    wide = signed(bits)
    return value.to(wide) + bias.to(wide) & ~mask.to(wide)


def _shifted(value: Value, places: Value, bits: int) -> tuple[Value, Value]:
    """value << places, in so many bits and a sign; and whether it fits them."""
    length = value.bit_length()
    room = constant(bits, length.number) - places.to(length.number)
    return value.to(signed(bits + 1)) << places, length <= room


def _rounded(value: Value, point: int, zero_point: Value) -> Value:
    """A fixed-point value, rounded to float32 and then to an integer, plus the zero point.

    The first rounding matters only where it makes a tie: within half of its last place of n + 1/2.
    """
    wide = signed(point + ROUNDED.bits)
    whole = (value >> point).to(signed(min(value.number.bits - point, _SHOWN + 2)))
    length = whole.bit_length().to(unsigned(4))
    reach = (constant(1, unsigned(_SHOWN + 2)) << length).to(wide) << point - _DIGITS - 1
    half = (zero_point.to(wide) << point) + (1 << point - 1)
    # An odd n goes up from 1/2 - reach on, and an even one only beyond 1/2 + reach.
    bias = where(whole.to(BOOL), half, half - 1) ^ reach
    return (value.to(wide) + bias >> point).to(ROUNDED)


def _or_saturated(value: Value, fits: Value, is_negative: Value) -> Value:
    return where(
        fits, value, where(is_negative, constant(ROUNDED.lowest, ROUNDED), ROUNDED.highest)
    )


def _is_negative(value: Value) -> Value:
    return (value >> value.number.bits - 1).to(BOOL)
