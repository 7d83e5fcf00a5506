"""Software emulation beside hls4ml's C simulation of the same int8 layer, both under g++."""

import contextlib
import io
import os
import sys
import tempfile
from collections.abc import Iterator
from timeit import repeat

import numpy as np
from figures import Figure

import fpga_kernels as fk

SIDE, CHANNELS, RUNS = 56, 64, 5


def hls4ml_model(w: np.ndarray, folder: str):
    """The layer with io_stream, `ap_int<8>` operands and 32-bit sums, converted and compiled."""
    from hls4ml.model import ModelGraph
    from hls4ml.utils.config import create_config

    narrow, wide = "ap_int<8>", "ap_int<32>"
    config = create_config(output_dir=folder, io_type="io_stream", backend="Vitis")
    config["HLSConfig"] = {
        "Model": {"Precision": narrow, "ReuseFactor": 144, "Strategy": "Resource"},
        "LayerName": {
            "conv": {"Precision": {"weight": narrow, "bias": narrow, "accum": wide, "result": wide}}
        },
    }
    layer = {"class_name": "Conv2D", "name": "conv", "data_format": "channels_last"}
    layer |= {
        "n_chan": CHANNELS,
        "n_filt": CHANNELS,
        "weight_data": w.astype(float),
        "bias_data": None,
    }
    layer |= dict.fromkeys(("pad_top", "pad_bottom", "pad_left", "pad_right"), 0)
    for axis in ("height", "width"):
        layer |= {
            f"in_{axis}": SIDE,
            f"out_{axis}": SIDE - 2,
            f"filt_{axis}": 3,
            f"stride_{axis}": 1,
        }
    image = {"class_name": "InputLayer", "name": "image", "input_shape": [SIDE, SIDE, CHANNELS]}
    with contextlib.redirect_stdout(io.StringIO()):
        model = ModelGraph.from_layer_list(config, [image, layer])
        model.compile()
    return model


def figures() -> Iterator[Figure]:
    import hls4ml

    os.environ["CXX"] = "g++"
    problem, rng = (
        fk.conv_problem(SIDE, SIDE, CHANNELS, CHANNELS, dtype="int8"),
        np.random.default_rng(0),
    )
    operands = {name: operand.random(rng) for name, operand in problem.operands.items()}
    with fk.compile(fk.plan_conv(problem, array="16x16")) as kernel:
        results = [kernel(**operands) for _ in range(RUNS)]
    ours = min(result.measurement.run_seconds for result in results)
    with tempfile.TemporaryDirectory() as folder:
        model = hls4ml_model(operands["w"], folder)
        x = operands["x"].astype(np.float64)
        if not (
            results[0].verify()
            and np.array_equal(model.predict(x).ravel(), results[0].output.ravel())
        ):
            sys.exit("hls4ml and fpga-kernels disagree, so their times do not compare")
        theirs = min(repeat(lambda: model.predict(x), number=1, repeat=RUNS))
    note = f"{ours * 1000:.0f} ms against {theirs:.2f} s for hls4ml {hls4ml.__version__}"
    yield Figure(
        "`conv 56 56 64 64 --dtype int8 --array 16x16` in sw-emu, speed over hls4ml",
        theirs / ours,
        "{:.0f}×",
        100,
        note=note,
    )
