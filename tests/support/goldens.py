"""One small design of each kernel. `make sdfgs` runs this, which prints each to tests/goldens/."""

from functools import cache
from pathlib import Path

import fpga_kernels as fk
from fpga_kernels.dataflow.listing import listing

FOLDER = Path(__file__).parents[1] / "goldens"
# The ideal memory, so that a change to a DRAM's figures does not change the tilings.
TARGET = fk.target(bandwidth=64, latency=64)
TINY = {"target": TARGET, "array": "1x2", "specialize": True}
QUANTIZED = fk.Gemv(64, 48, fk.FLOAT16, a_number=fk.INT4, block=32, has_zero_points=True)
WINOGRAD = {"target": TARGET, "array": "1x1", "specialize": True, "algorithm": "winograd2"}


def _layer(**keywords):
    return fk.conv_problem(6, 6, 4, 2, padding=1, **keywords)


def _gemv(transpose):
    return fk.plan_gemv(fk.Gemv(64, 48, fk.FLOAT32, transpose), TARGET, lanes=2)


@cache
def designs():
    filter_gradient = fk.gradient_problem(_layer(), "weights")
    return {
        "gemv_transposed": _gemv(True).designs[0],
        "gemv": _gemv(False).designs[0],
        "gemv_int4": fk.plan_gemv(QUANTIZED, TARGET, lanes=8).designs[0],
        "direct_float32": fk.plan_conv(_layer(relu=True), **TINY).designs[0],
        "direct_int8": fk.plan_conv(_layer(dtype="int8", shift=4), **TINY).designs[0],
        "winograd": fk.plan_conv(_layer(), separate="none", **WINOGRAD).designs[0],
        "winograd_weights": fk.plan_conv(filter_gradient, separate="none", **WINOGRAD).designs[0],
        "winograd_transform": fk.plan_conv(_layer(), separate="w", **WINOGRAD).designs[1],
    }


def printed():
    return {f"{name}.txt": listing(design.program) for name, design in designs().items()}


if __name__ == "__main__":
    texts = printed()
    for path in FOLDER.glob("*.txt"):
        path.unlink()
    for name, text in texts.items():
        (FOLDER / name).write_text(text)
