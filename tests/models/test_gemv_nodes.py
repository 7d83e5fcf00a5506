"""Products by a fixed matrix that run on the GEMV, against onnxruntime."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper
from support.onnx_models import drawn, model, on_host, theirs

import fpga_kernels as fk

# A narrow device keeps the builds small.
DEVICE = {"device": "pynq-z2"}


def nbits(seed, k, n, block, rows=(2, 1), bits=4, zeros=None, dtype="float32", more=""):
    blocks = -(-k // block)
    weights = drawn("uint8", seed, b=(n, blocks, block * bits // 8), z=n * -(-blocks * bits // 8))
    weights |= drawn(dtype, seed, s=n * blocks, bias=n)
    if zeros == "floats":
        weights["z"] = np.random.default_rng(seed).integers(0, 16, n * blocks).astype(dtype)
    inputs = drawn(dtype, seed, x=(*rows, k))
    attributes = f"K={k}, N={n}, bits={bits}, block_size={block}{more}"
    names = 'x, b, s, z, "", bias' if zeros else "x, b, s"
    proto = model(f"y = com.microsoft.MatMulNBits<{attributes}>({names})", inputs, weights)
    proto.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return proto, inputs


def agreed(proto, inputs, share=1e-4, **keywords):
    result = fk.run_onnx(proto, inputs, **DEVICE | keywords)
    (got,), (wanted,) = result.outputs.values(), theirs(proto, inputs)
    assert result.verify() and (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    np.testing.assert_allclose(got, wanted, atol=share * abs(wanted).max())
    return result


def builds(result):
    return [design.name.partition("_batch")[0] for design in result.designs]


@pytest.mark.parametrize("seed", range(8))
def test_random_shapes_and_blocks_of_matmulnbits(seed):
    rng = np.random.default_rng(seed)
    k, n, block = *rng.integers(1, 300, 2), 32 << seed % 4
    result = agreed(*nbits(seed, k, n, block, zeros=["packed", "floats"][seed % 3 == 0]))
    assert builds(result) == ["gemv_int4_float32"] and not on_host(result)
    assert result.totals()["host_bytes"] <= 8 * (k + block + 2 * n + 16)


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [{"bits": 8}, {"bits": 2}, {"dtype": "float16"}, {"rows": ()}, {"rows": (3, 7)}],
    ids=str,
)
def test_other_forms_of_matmulnbits(case):
    result = agreed(*nbits(0, 100, 900, 16, **case), share=2e-3, device="u55c", array="4x4")
    assert builds(result)[0].startswith("gemv")


@pytest.mark.slow
def test_a_lower_accuracy_level_is_exceeded():
    result = fk.run_onnx(*nbits(0, 64, 9, 32, more=", accuracy_level=4"), **DEVICE)
    assert result.verify() and not on_host(result)


@pytest.mark.slow
def test_many_rows_go_to_the_array(tmp_path):
    result = agreed(*nbits(0, 32, 8, 32, rows=(400,), zeros="packed"))
    assert builds(result)[0].startswith("conv") and "dequantizes" in result.nodes[0].note


@pytest.mark.slow
def test_a_model_on_the_gemv_is_counted_exported_and_reported(tmp_path):
    result = agreed(*nbits(0, 100, 40, 32), mode="hw-emu")
    assert result.totals()["cycles"] == pytest.approx(result.totals()["predicted_cycles"], 0.1)
    fk.save_report(result, tmp_path / "model.html")
    assert list(fk.export_onnx(result, tmp_path / "p", platform="any").rglob("launches.txt"))


def test_what_the_gemv_lacks_is_named():
    (node,) = fk.plan_onnx(nbits(0, 600, 2, 512)[0]).nodes
    assert node.on == "host" and "block must be from 16 to 256" in node.reason


def test_products_behind_blocked_dequantizers_share_a_build():
    rng, inputs = np.random.default_rng(0), drawn(x=(2, 70))
    shapes = {"u": (70, 50), "uz": (3, 50), "v": (9, 50)}
    weights = {k: rng.integers(-8, 8, s).astype(ml_dtypes.int4) for k, s in shapes.items()}
    nodes = """
        uf = DequantizeLinear<axis=0, block_size=32>(u, us, uz)
        h = MatMul(x, uf)
        r = Relu(h)
        vf = DequantizeLinear<axis=1, block_size=64>(v, vs)
        y = Gemm<transB=1, alpha=2.0, beta=0.5>(r, vf, c)"""
    result = agreed(model(nodes, inputs, weights | drawn(us=(3, 50), vs=(9, 1), c=9)), inputs)
    assert builds(result) == ["gemv_int4_float32"] and on_host(result) == ["Relu"]


@pytest.mark.parametrize(
    ("rows", "side", "keywords", "kernel"),
    [(1, 2048, {}, "gemv"), (1, 2048, {"array": "8x8"}, "conv"), (1, 16, {}, "conv")],
)
def test_a_plain_product_of_few_rows_goes_where_it_is_faster(rows, side, keywords, kernel):
    proto = model("y = MatMul(x, w)", drawn(x=(rows, side)), drawn(w=(side, side)))
    assert builds(fk.plan_onnx(proto, fk.target("u55c"), **keywords))[0].startswith(kernel)


@pytest.mark.slow
def test_an_integer_product_is_exact():
    inputs = drawn("int8", x=(1, 1500))
    proto = model("y = MatMulInteger(x, w)", inputs, weights := drawn("int8", w=(1500, 2000)))
    result = fk.run_onnx(proto, inputs, device="u55c")
    assert builds(result) == ["gemv_int8_int8"] and result.verify()
    assert np.array_equal(result.outputs["y"], inputs["x"].astype(int) @ weights["w"])
