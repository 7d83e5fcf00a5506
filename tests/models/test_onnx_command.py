"""The `onnx` command, on good files and bad."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.onnx_models import SMALL, drawn, model, theirs
from support.stand_ins import machine, make, needs_opencl_headers, runtime, use
from typer.testing import CliRunner

import fpga_kernels as fk
from fpga_kernels.cli.app import app
from fpga_kernels.planning.resident import Stored

INPUTS, WEIGHTS = drawn(x=(2, 3, 6, 5)), drawn(seed=1, w=(4, 3, 3, 3), f=(48, 7))
NODES = "p = Conv(x, w) q = Relu(p) r = Flatten(q) y = MatMul(r, f)"


@pytest.fixture(autouse=True)
def proto(tmp_path, monkeypatch):
    """In an empty folder, as m.onnx with a symbolic batch, beside x.npy."""
    monkeypatch.chdir(tmp_path)
    proto = model(NODES, INPUTS, WEIGHTS)
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "N"
    onnx.save(proto, "m.onnx")
    np.save("x.npy", INPUTS["x"])
    return proto


def run(line):
    small = [f"--{name}={value}" for name, value in SMALL.items()]
    return CliRunner().invoke(app, ["onnx", *small, *line.split()], catch_exceptions=False)


def refused(line):
    result = run(line)
    assert result.exit_code == 2 and not result.stdout, result.output
    return result.stderr


def test_a_run_writes_each_output(proto):
    figures = json.loads(run("m.onnx --input x=x.npy --output out --json").stdout)
    assert [(node["name"], node["op"], node["on"]) for node in figures["nodes"]] == [
        ("to_p", "Conv", "fpga"),
        ("to_q", "Relu", "fpga"),
        ("to_r", "Flatten", "fpga"),
        ("to_y", "MatMul", "fpga"),
    ]
    assert figures["verified"] and len(figures["build_ids"]) == 1
    assert figures["macs"] == 2 * (4 * 3 * 4 * 27 + 48 * 7)
    np.testing.assert_allclose(np.load("out/y.npy"), theirs(proto, INPUTS)[0], atol=1e-5)
    assert "each layer verified" in run("m.onnx --seed 3 --batch 4").stdout


def test_a_layer_that_winograd_cannot_take_is_direct_whatever_is_separate():
    line = "m.onnx --plan-only --algorithm winograd2 --separate w --onchip 64k --json"
    convolution, product = json.loads(run(line).stdout)["layers"]
    assert convolution["plan"]["transforms"] == "x fused, w separate"
    assert product["sdfg"].startswith("conv_")


def test_a_wrong_layer_is_named_and_fails_the_run(monkeypatch):
    right = Stored.unpacked
    monkeypatch.setattr(Stored, "unpacked", lambda *arguments: right(*arguments) + 1)
    result = run("m.onnx --input x=x.npy --export project")
    assert result.exit_code == 1 and "layer 'to_p' is WRONG" in result.stdout
    assert not Path("project").exists()


def test_plan_only_needs_no_data_and_never_loads_dace():
    script = """if True:
        import sys
        from fpga_kernels.cli.app import app
        assert "onnx" not in sys.modules
        line = "onnx m.onnx --plan-only --batch 8 --vendor intel --nodes"
        app(line.split(), standalone_mode=False)
        assert "dace" not in sys.modules"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for text in ("x 8×3×6×5", "intel source", "utilization", "images/s", "fused into to_p"):
        assert text in done.stdout


def test_the_totals_follow_the_layers_and_the_memory():
    quick, slow = (
        json.loads(run(f"m.onnx --plan-only --json --bandwidth {b}").stdout) for b in (64, 1)
    )
    assert quick["predicted_cycles"] == sum(layer["predicted_cycles"] for layer in quick["layers"])
    assert slow["predicted_cycles"] > quick["predicted_cycles"] and "verified" not in quick


def test_without_onnx_the_command_names_the_extra():
    script = "import sys; sys.modules['onnx'] = None; from fpga_kernels.cli.app import app; app()"
    command = [sys.executable, "-c", script, "onnx", "m.onnx"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "fpga-kernels[onnx]" in done.stderr


def test_an_export_has_each_layers_launch_and_packed_weights():
    assert "runs the whole model" in run("m.onnx --export project").stdout
    (design,) = Path("project/designs").iterdir()
    launches = (design / "model.txt").read_text()
    assert "launch to_p\n" in launches and "launch to_y\n" in launches
    packed = np.concatenate([np.fromfile(file, "f4") for file in design.glob("data/w*")])
    assert all(np.isin(weights, packed).all() for weights in WEIGHTS.values())


def test_an_export_says_where_a_host_node_cuts_the_model():
    onnx.save(model(NODES.replace("Relu", "Erf"), INPUTS, WEIGHTS), "m.onnx")
    printed = run("m.onnx --export project").stdout
    assert "only a part: from x to p" in printed and "only a part: from q to y" in printed


@pytest.mark.slow
@pytest.mark.parametrize("vendor", ["xilinx", "intel"])
def test_an_exported_model_passes_its_own_test(tmp_path, vendor):
    assert run(f"m.onnx --input x=x.npy --export project --vendor {vendor}").exit_code == 0
    done = make(tmp_path / "project", machine(tmp_path), "csim")
    assert done.returncode == 0 and ": identical" in done.stdout, done.stdout + done.stderr


@pytest.mark.slow
@needs_opencl_headers
def test_a_model_is_built_and_then_runs_on_the_card(tmp_path, monkeypatch):
    (design,) = fk.plan_onnx("m.onnx", batch=2, **SMALL).designs
    use(monkeypatch, machine(tmp_path, "2025.1") | runtime("xilinx", design))
    built = json.loads(run("m.onnx --input x=x.npy --build bitstream --json").stdout)
    (product,) = built["products"]
    line = f"m.onnx --input x=x.npy --mode board --bitstream {product} --json"
    figures = json.loads(run(line).stdout)
    assert figures["verified"] and figures["mode"] == "board"


@pytest.mark.slow
def test_a_models_verilog_is_written_and_counted():
    line = "m.onnx --plan-only --array 1x1 --verilog m.v --resources --device ulx3s-85f --json"
    figures = json.loads(run(line).stdout)
    assert figures["verilog"] == ["m.v"] and "m_axi_x_araddr" in Path("m.v").read_text()
    (counts,) = figures["resources"]
    assert counts["dsp"] == figures["predicted_dsps"]


@pytest.mark.slow
def test_each_build_has_its_sdfg():
    nodes = "p = Conv(x, w) q = Cast<to = 10>(p) y = Conv(q, h)"
    onnx.save(model(nodes, INPUTS, WEIGHTS | drawn("float16", h=(2, 4, 1, 1))), "m.onnx")
    assert run("m.onnx --plan-only --save-sdfg m.sdfg").exit_code == 0
    assert Path("m.sdfg").read_text() != Path("m.2.sdfg").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "m.onnx",
            "input 'x' of node 'to_p' (Conv) is missing; give it, as float32 of shape (N, 3, 6, 5)",
        ),
        ("m.onnx --input z=x.npy", "has no input 'z'; it takes 'x'"),
        ("m.onnx --input x.npy", "give NAME=FILE.npy, with one of"),
        ("m.onnx --input x=x.npy --input x=x.npy", "twice"),
        ("m.onnx --input x=flat.npy", "of node 'to_p' (Conv) has shape (3, 6)"),
        ("m.onnx --input x=huge.npy", "holds values beyond float32"),
        ("m.onnx --input x=x.npy --batch 3", "the model takes (N=3, 3, 6, 5)"),
        ("m.onnx --plan-only --shape x=1,3,6,6", "has shape (1, 3, 6, 6)"),
        ("m.onnx --plan-only --shape x=big", "give sizes"),
        ("m.onnx --input x=x.npy --output x.npy", "x.npy is a file"),
        ("m.onnx --plan-only --output out", "--output needs a run"),
        ("m.onnx --plan-only --tune", "--tune needs a run"),
        ("m.onnx --plan-only --algorithm winograd2 --separate dy", "transforms x and w, not dy"),
        ("m.onnx --plan-only --tiling 1", "--tiling is for one layer"),
        ("m.onnx --mode hw-emu --vcd waves", "--vcd is for one layer"),
        ("m.onnx --plan-only --onchip 100", "node 'to_p' (Conv): a 4×4 array needs"),
        ("none.onnx", "none.onnx: it cannot be read"),
        (".", "it is not a file"),
        ("x.npy", "is no ONNX model"),
    ],
)
def test_bad_input_gets_a_message(line, message):
    np.save("flat.npy", np.zeros((3, 6), "f4"))
    np.save("huge.npy", np.full((1, 3, 6, 5), 1e300))
    assert message in refused(line)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda g: setattr(g.node[1], "op_type", "Glow"), "node 'to_q' (Glow): onnx knows no"),
        (lambda g: setattr(g.node[1], "domain", "acme"), "node 'to_q' (acme.Relu)"),
        (lambda g: g.node[0].input.pop(), "node 'to_p' (Conv)"),
        (lambda g: g.initializer.pop(), "node 'to_y' (MatMul) reads 'f', which nothing gives"),
        (lambda g: g.node.reverse(), "only a later node gives"),
        (lambda g: g.node.pop(), "no node gives the output 'y'"),
        (lambda g: setattr(g.initializer[0], "raw_data", b"1234"), "'w' of node 'to_p' is damaged"),
        (lambda g: g.Clear(), "no whole model"),
    ],
)
def test_a_damaged_model_gets_a_message(proto, damage, message):
    damage(proto.graph)
    onnx.save(proto, "m.onnx")
    assert message in refused("m.onnx --input x=x.npy")


def test_a_changed_byte_never_gives_a_traceback():
    inputs, weights = drawn(x=(1, 1, 3)), drawn(w=(1, 1, 2), s=())
    text = 'p = Conv<auto_pad="VALID", strides=[1]>(x, w) q = Clip(p, s) y = Flatten<axis=1>(q)'
    good, rng = model(text, inputs, weights).SerializeToString(), np.random.default_rng(0)
    refusals = 0
    for at in range(len(good)):
        Path("m.onnx").write_bytes(
            good[:at] + bytes([good[at] ^ 1 << rng.integers(8)]) + good[at + 1 :]
        )
        try:
            fk.plan_onnx("m.onnx", **SMALL)
        except fk.InputError:
            refusals += 1
    assert refusals > len(good) // 2


@pytest.fixture
def external(proto):
    Path("folder").mkdir()
    onnx.save(
        proto, "folder/m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0
    )
    return onnx.load("folder/m.onnx", load_external_data=False)


def test_external_weights_are_found_beside_the_model(external):
    np.testing.assert_array_equal(fk.load_onnx("folder/m.onnx").initializers["f"], WEIGHTS["f"])
    with pytest.raises(fk.InputError, match="give the model's path"):
        fk.load_onnx(external)
    Path("folder/w.bin").write_bytes(b"short")
    assert "tensor 'w' is stored in 'w.bin', which cannot be read" in refused("folder/m.onnx")
    Path("folder/w.bin").unlink()
    assert "is missing" in refused("folder/m.onnx")


@pytest.mark.parametrize("location", ["../w.bin", "{}/w.bin", "link.bin"])
def test_external_weights_never_come_from_outside_the_folder(external, tmp_path, location):
    Path("folder/link.bin").symlink_to(Path("folder/w.bin").rename("w.bin").resolve())
    for tensor in external.graph.initializer:
        tensor.external_data[0].value = location.format(tmp_path)
    Path("folder/m.onnx").write_bytes(external.SerializeToString())
    assert "outside the model's folder" in refused("folder/m.onnx --plan-only")


def test_names_stay_inside_the_output_folder_and_stay_text(tmp_path):
    names = ["../up", f"{tmp_path}/absolute", "a/b", "a_b", "..", "n" * 300, "bell\a\x1b[2J"]
    proto = model(" ".join(f"y{n} = Neg(x)" for n in range(len(names))), INPUTS, outputs=names)
    for node, name in zip(proto.graph.node, names, strict=True):
        node.name = node.output[0] = name
    onnx.save(proto, "m.onnx")
    result = run("m.onnx --input x=x.npy --output deep/out")
    assert result.exit_code == 0 and "\a" not in result.stdout
    assert len(list(Path("deep/out").iterdir())) == len(names)
    assert len(list(Path().rglob("*.npy"))) == len(names) + 1
    outputs = json.loads(run("m.onnx --input x=x.npy --output deep/out --json").stdout)["outputs"]
    assert outputs["a_b"]["file"] == "deep/out/a_b.npy"
