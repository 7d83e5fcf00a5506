"""Networks that stay on the device from their input to their outputs, beside onnxruntime."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.networks import Network
from support.onnx_models import SMALL, on_host, theirs
from support.random_networks import checked_network, random_network, unet_like, yolo_like

import fpga_kernels as fk
from fpga_kernels.kernels.network.halving import Halved
from fpga_kernels.planning.resident import Resident
from fpga_kernels.reports.model_tables import model_text

ENDS = {"QuantizeLinear", "DequantizeLinear"}
seeds = st.integers(0, 2**32)


def chain(length, dtype="int8"):
    net, x = Network(0, (1, 8, 6, 6)), "x"
    for _ in range(length):
        x = net.conv(x, 8, (3, 3))
    return net.finished([x], dtype)


@pytest.mark.parametrize(
    ("dtype", "form", "vendor"),
    [
        ("int8", None, "xilinx"),
        ("int8", "QOperator", "xilinx"),
        pytest.param("uint8", None, "intel", marks=pytest.mark.slow),
        ("float32", None, "xilinx"),
        ("float32", None, "intel"),
    ],
)
@settings(max_examples=12)
@given(seeds)
def test_random_networks_agree_with_onnxruntime(dtype, form, vendor, seed):
    checked_network(*random_network(seed, dtype, form), vendor=vendor)


@pytest.mark.slow
@settings(max_examples=6)
@given(seeds)
def test_stalled_hardware_gives_the_bits_of_software(seed):
    proto, inputs = random_network(seed, "int8")
    counted = checked_network(proto, inputs, mode="hw-emu", stall_seed=seed)
    for name, values in fk.run_onnx(proto, inputs, **SMALL).outputs.items():
        np.testing.assert_array_equal(counted.outputs[name], values)


@pytest.mark.parametrize("make", [yolo_like, unet_like])
@pytest.mark.parametrize(("dtype", "form"), [("int8", None), ("int8", "QDQ")])
def test_only_the_conversions_at_the_ends_are_on_the_host(make, dtype, form):
    result = checked_network(*make(dtype, form))
    assert set(on_host(result)) == ENDS and len(on_host(result)) == 1 + len(result.outputs)
    assert len(result.designs) == 1 and all(layer.step for layer in result.layers)


def pooled(dtype, window, shape=(2, 3, 12, 32), channels=10, activation="Relu", form=None):
    net = Network(window, shape)
    activated = net.add(activation, net.conv("x", channels, (3, 3)))
    pads = [window - 2] * 4
    y = net.add("MaxPool", activated, kernel_shape=[window] * 2, strides=[2, 2], pads=pads)
    return net.finished([y, net.conv(y, 3)], dtype, form)


@pytest.mark.parametrize("window", [2, 3])
@pytest.mark.parametrize(
    ("dtype", "activation", "keywords"),
    [
        ("int8", "Tanh", {"mode": "hw-emu", "stall_seed": 1}),
        ("uint8", "Relu", {"vendor": "intel"}),
        ("float16", "LeakyRelu", {"onchip": "96KiB"}),
    ],
)
def test_a_max_pool_of_stride_2_takes_no_trip_through_memory(dtype, activation, keywords, window):
    result = checked_network(*pooled(dtype, window, activation=activation), **keywords)
    assert len(result.layers) == 2 and "MaxPool" in result.layers[0].fused


def test_a_pool_whose_rows_do_not_fit_the_sums_is_a_launch_of_its_own():
    result = checked_network(*pooled("int8", 3, shape=(1, 3, 4, 400)))
    assert [layer.op for layer in result.layers] == ["Conv", "MaxPool", "Conv"]


def test_the_verdict_holds_a_fused_pool_against_its_node(monkeypatch):
    monkeypatch.setattr(Halved, "of", lambda *given, of=Halved.of: replace(of(*given), window=2))
    result = fk.run_onnx(*pooled("int8", 3), **SMALL)
    assert not result.wrong_layers and result.comparison.departs == result.layers[0].name


@pytest.mark.parametrize("form", [None, "QOperator"])
def test_a_mean_over_the_edge_has_the_divisor_of_its_own_operator(form):
    net = Network(0, (1, 3, 5, 5))
    window = {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1, "count_include_pad": 1}
    result = checked_network(*net.finished([net.add("AveragePool", "x", **window)], "int8", form))
    assert set(on_host(result)) == ENDS


def test_hardware_emulation_counts_the_whole_inference():
    totals = checked_network(*unet_like("int8"), mode="hw-emu").totals()
    assert totals["cycles"] == pytest.approx(totals["predicted_cycles"], rel=0.05)
    assert totals["offchip_bytes"] == totals["predicted_bytes"]


def test_dead_tensors_give_up_their_buffers():
    def activation_buffers(length):
        (resident,) = fk.plan_onnx(chain(length)[0], array="4x4").residents
        return len(resident.buffers.keys() - resident.constants.keys())

    assert activation_buffers(12) == activation_buffers(3) <= 3


def test_weights_are_packed_once_and_only_the_ends_cross(monkeypatch):
    proto, inputs = chain(3)
    packed = []

    def counting(self, *arguments, make=Resident.__init__, **keywords):
        make(self, *arguments, **keywords)
        for name, pack in self.constants.items():
            self.constants[name] = lambda name=name, pack=pack: packed.append(name) or pack()

    monkeypatch.setattr(Resident, "__init__", counting)
    with fk.compile_onnx(proto, **SMALL) as model:
        for x in (inputs["x"], -inputs["x"], inputs["x"]):
            result = model({"x": x})
            assert result.verify()
    assert packed and len(packed) == len(set(packed))
    assert result.totals()["host_bytes"] == 2 * inputs["x"].size


def test_a_host_node_cuts_the_model_and_its_transfers_count():
    net = Network(0, (1, 4, 6, 6))
    y = net.conv(net.add("Erf", net.conv("x", 4)), 4)
    proto, inputs = net.finished([y], "float32")
    result = checked_network(proto, inputs)
    totals, text = result.totals(), model_text(result)
    assert on_host(result) == ["Erf"] and totals["host_bytes"] == 4 * inputs["x"].nbytes
    assert totals["latency_seconds"] > totals["predicted_seconds"]
    assert text.startswith("speed") and "Erf" in text and "Conv" not in text


def test_a_build_has_only_the_stages_of_its_model():
    plain, pooled = (fk.plan_onnx(m[0], array="4x4") for m in (chain(2), yolo_like("int8")))
    assert plain.resources.luts < pooled.resources.luts
    assert plain.totals()["ports"] < pooled.totals()["ports"]


def test_a_nan_stays_in_its_own_image_and_call():
    proto, inputs = unet_like("float32")
    spoiled = inputs["x"].copy()
    spoiled[0] = np.nan
    (wanted,) = theirs(proto, inputs)
    with fk.compile_onnx(proto, **SMALL) as model:
        (first,), (second,) = (model({"x": x}).outputs.values() for x in (spoiled, inputs["x"]))
    np.testing.assert_allclose(first[1], wanted[1], atol=1e-5)
    np.testing.assert_allclose(second, wanted, atol=1e-5)


@pytest.mark.parametrize("trace", [False, True])
def test_a_wrong_output_is_traced_to_its_first_wrong_layer(monkeypatch, trace):
    def swapping(self, *arguments, make=Resident.__init__, **keywords):
        make(self, *arguments, **keywords)
        name = self.segments[0].steps[1].buffers["w"]
        self.constants[name] = lambda pack=self.constants[name]: pack().ravel()[::-1]

    monkeypatch.setattr(Resident, "__init__", swapping)
    proto, inputs = chain(3)
    with fk.compile_onnx(proto, **SMALL) as model:
        result = model(inputs, trace=trace)
        assert not result.verify() and result.wrong_layers == [result.layers[1]]
        assert f"layer {result.layers[1].name!r} is WRONG" in model_text(result)


@pytest.mark.parametrize("seed", range(8))
def test_engines_share_a_batch_and_give_the_bits_of_one(seed):
    proto, inputs = random_network(seed, "int8")
    one = fk.run_onnx(proto, inputs, **SMALL)
    if (batch := min(network.batch for network in one.networks)) == 1:
        with pytest.raises(fk.InputError, match="has 1 to share"):
            fk.plan_onnx(proto, **SMALL, engines=2)
        return
    shared = checked_network(proto, inputs, engines=2)
    assert shared.totals()["engines"] == 2 and batch == len(inputs["x"])
    for name, values in one.outputs.items():
        np.testing.assert_array_equal(shared.outputs[name], values)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_a_strided_first_layer_takes_several_pixels_in_a_word(dtype):
    for kernel, stride, pad, sides in [
        (5, 2, 2, (38, 41)),
        (7, 2, 3, (40, 36)),
        (3, 2, 1, (38, 42)),
    ]:
        net = Network(0, (2, 1, *sides))
        y = net.conv("x", 5, (kernel, kernel), strides=[stride] * 2, pads=[pad] * 4)
        result = checked_network(*net.finished([y], dtype), array="4x16", onchip="128KiB")
        assert "in blocks" in result.layers[0].plan.describe()["array"]


def test_a_pool_runs_where_a_word_is_wider_than_the_ports():
    net = Network(0, (1, 3, 6, 6))
    y = net.add("GlobalAveragePool", net.conv("x", 6, (3, 3)))
    checked_network(*net.finished([y], "float32"), device="pynq-z2", stages=None)


def inverted_residuals(dtype, batch=4):
    net = Network(0, (batch, 3, 24, 24))
    x = net.conv("x", 4, (3, 3), strides=[2, 2], pads=[1] * 4)
    for stride in (1, 2, 1, 1):
        wide = net.add("Relu", net.conv(x, 12))
        y = net.conv(net.conv(wide, 12, (3, 3), group=12, strides=[stride] * 2, pads=[1] * 4), 4)
        x = net.add("Add", x, y) if stride == 1 else y
    return net.finished([x], dtype)


@settings(max_examples=12)
@given(seeds)
def test_random_networks_with_activations_on_the_chip(seed):
    checked_network(*random_network(seed, "int8"), activations="6KiB")


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        pytest.param({"engines": 2}, marks=pytest.mark.slow),
        pytest.param({"specialize": True, "stages": None}, marks=pytest.mark.slow),
        pytest.param({"mode": "hw-emu", "stall_seed": 1}, marks=pytest.mark.slow),
    ],
)
def test_a_batch_takes_turns_in_the_stores_and_keeps_its_bits(keywords):
    proto, inputs = inverted_residuals("int8")
    plain = fk.run_onnx(proto, inputs, **SMALL)
    kept = checked_network(proto, inputs, 8, activations="6KiB", bandwidth=1, **keywords)
    np.testing.assert_array_equal(*kept.outputs.values(), *plain.outputs.values())
    assert any("turns" in layer.plan.describe().get("on chip", "") for layer in kept.layers)
    totals = kept.totals()
    assert totals["predicted_bytes"] < plain.totals()["predicted_bytes"] / 2
    assert totals.get("offchip_bytes") in (None, totals["predicted_bytes"])
    with fk.compile(kept.layers[0].plan) as kernel:
        for layer in kept.layers:
            alone = kernel.run(layer.plan, layer.result.operands)
            np.testing.assert_array_equal(alone.output, layer.result.output)


@pytest.mark.slow
def test_unequal_stores_hold_an_image_that_equal_ones_would_not():
    net = Network(0, (1, 3, 24, 24))
    wide = net.conv(net.conv("x", 4, (3, 3), pads=[1] * 4), 24)
    model = net.finished([net.conv(net.conv(wide, 4, (3, 3), strides=[2, 2]), 4)], "int8")
    fitted, equal = (checked_network(*model, activations="17KiB", stages=s) for s in (None, "all"))
    assert fitted.designs[0].stores == (3456, 576, 1) and len(set(equal.designs[0].stores)) == 1
    assert fitted.totals()["predicted_bytes"] < equal.totals()["predicted_bytes"] / 3
    np.testing.assert_array_equal(*fitted.outputs.values(), *equal.outputs.values())


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"vendor": "intel"}, "only Xilinx"),
        ({"array": "8x4"}, "P is"),
        ({"array": "3x4"}, "powers"),
    ],
)
def test_stores_that_cannot_be_built_are_refused(keywords, message):
    with pytest.raises(fk.InputError, match=message):
        fk.run_onnx(*chain(2), **SMALL | keywords, activations="6KiB")


def depthwise(dtype, shape, stride, pads):
    net = Network(stride, shape)
    y = net.conv("x", shape[1], (3, 3), group=shape[1], strides=[stride] * 2, pads=pads)
    return net.finished([net.conv(net.add("Relu", y), 3)], dtype)


@pytest.mark.parametrize(
    ("dtype", "keywords"),
    [
        pytest.param(
            "int8", {"mode": "hw-emu", "stall_seed": 2, "stages": None}, marks=pytest.mark.slow
        ),
        ("float32", {"vendor": "intel"}),
        ("int8", {"array": "64x32", "onchip": "512KiB", "device": "zcu104", "stages": None}),
    ],
)
def test_a_depthwise_layer_has_nine_multipliers_for_a_lane(dtype, keywords):
    for case in [((2, 37, 9, 8), 1, [1] * 4), ((1, 6, 7, 270), 2, [0, 1, 1, 0])]:
        result = checked_network(*depthwise(dtype, *case), **keywords)
        assert "depthwise" in result.layers[0].plan.describe()["array"]
