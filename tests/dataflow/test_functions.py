"""Division, roots, signs and extremes are NumPy's, bit for bit, on every target."""

import math

import numpy as np
import pytest
from support.random_datapaths import operands

import fpga_kernels as fk

ROWS = 3000
ON_ALL = {
    "abs": (lambda a, _: abs(a), lambda a, _: np.abs(a)),
    "negative": (lambda a, _: -a, lambda a, _: -a),
    "minimum": (fk.minimum, np.minimum),
    "maximum": (fk.maximum, np.maximum),
    "reflected": (lambda a, _: 3 - a, lambda a, _: a.dtype.type(3) - a),
}
ON_FLOATS = {
    "div": (lambda a, b: a / b,) * 2,
    "sqrt": (lambda a, _: fk.sqrt(a), lambda a, _: np.sqrt(a)),
}
ON_INTEGERS = {
    "floor": (lambda a, b: a // b,) * 2,
    "mod": (lambda a, b: a % b,) * 2,
    "by_8": (lambda a, _: a // 8 + a % 8,) * 2,
}
NUMBERS = [fk.FLOAT32, fk.INT8, fk.UINT8, fk.FLOAT64, fk.INT64]


def functions(number):
    return ON_ALL | (ON_FLOATS if number.is_float else ON_INTEGERS)


def kernel_for(numbers):
    kernel = fk.Kernel("functions")
    for number in numbers:
        x, y = (
            kernel.input(f"x_{number}", number[2], ROWS),
            kernel.output(f"y_{number}", number[8], ROWS),
        )
        with kernel.element(f"on_{number}") as pe, pe.nest("apply", i=ROWS) as (i,):
            a, b = x[i]
            results = [ours(a, b) for ours, _ in functions(number).values()]
            y[i] = fk.concat([*results, a][:8])
    return kernel.finish()


@pytest.mark.parametrize(
    ("mode", "vendor", "numbers"),
    [
        ("sw-emu", "xilinx", NUMBERS),
        ("sw-emu", "intel", NUMBERS),
        pytest.param("hw-emu", "xilinx", NUMBERS, marks=pytest.mark.slow),
    ],
)
def test_each_is_numpys(mode, vendor, numbers):
    rng = np.random.default_rng(0)
    arrays = {f"x_{number}": operands(rng, number[2], ROWS) for number in numbers}
    arrays |= {f"y_{number}": np.zeros((ROWS, 8), number.dtype) for number in numbers}
    with fk.compile(kernel_for(numbers), mode, vendor=vendor) as kernel:
        kernel(**arrays)
    for number in numbers:
        for column, (name, (_, theirs)) in enumerate(functions(number).items()):
            with np.errstate(all="ignore"):
                expected = theirs(*arrays[f"x_{number}"].T)
            np.testing.assert_array_equal(
                arrays[f"y_{number}"][:, column], expected, f"{number} {name}"
            )


@pytest.mark.parametrize(
    ("operation", "named"),
    [
        (lambda a: a**2, r"power \(\*\*\)"),
        (np.exp, "numpy.exp"),
        (math.sin, "function of `math`"),
        (round, "round"),
        (lambda a: a // 2, "float32 has no //"),
        (lambda a: a.to(fk.INT32) / 2, "int32 has no /"),
        (lambda a: fk.sqrt(a.to(fk.INT32)), "has no sqrt"),
        (lambda a: min(a, a * 2), r"minimum\(\)"),
    ],
)
def test_what_is_lacking_is_named(operation, named):
    with pytest.raises(fk.SubsetError, match=named):
        operation(fk.Kernel("k").scalar("a", fk.FLOAT32))
