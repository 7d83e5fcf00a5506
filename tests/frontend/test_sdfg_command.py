"""`fpga-kernels sdfg`, and the projects that it exports."""

import json
import shutil

import numpy as np
import pytest
from support import dace_graphs, dace_programs
from support.stand_ins import lines, machine, make, needs_opencl_headers, runtime
from typer.testing import CliRunner

import fpga_kernels as fk
from fpga_kernels.cli.app import app
from fpga_kernels.runtime.subjects import Subject

PROGRAMS = dace_programs.__file__


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(*words):
    return CliRunner().invoke(app, ["sdfg", *map(str, words)])


def figures(*words):
    run = command(*words, "--json")
    assert run.exit_code == 0, run.output
    return json.loads(run.stdout)


def test_a_program_is_verified_saved_and_exported(tmp_path):
    np.save("a.npy", a := np.random.default_rng(0).random((6, 9), np.float32))
    found = figures(
        f"{PROGRAMS}:five_point", "--input", "A=a.npy", "--output", "out", "--export", "p"
    )
    assert (found["verified"], found["reference"]) == (True, "the program as plain Python")
    inner = 0.2 * (a[1:-1, 1:-1] + a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:])
    np.testing.assert_allclose(np.load("out/B.npy")[1:-1, 1:-1], inner, rtol=1e-6)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.npy", "out", "p"]
    project = shutil.move("p", tmp_path / "else where")
    run = make(project, machine(tmp_path), "csim")
    assert "PASS: 1 of 1" in run.stdout, run.stdout + run.stderr


def test_a_run_writes_nothing_unasked_and_never_over_its_input(tmp_path):
    np.save("A.npy", a := np.ones((6, 9), np.float32))
    words = f"{PROGRAMS}:five_point", "--input", "A=A.npy"
    assert figures(*words)["verified"] and [path.name for path in tmp_path.iterdir()] == ["A.npy"]
    np.save("B.npy", a)
    run = command(*words, "--input", "B=B.npy", "--output", ".")
    assert run.exit_code == 2 and "name the same file" in run.output
    assert np.array_equal(np.load("B.npy"), a)


@pytest.mark.parametrize("name", ["my-program (1).py", "2d größe.py"])
def test_a_script_may_have_any_name(name):
    shutil.copy(PROGRAMS, name)
    assert figures(f"{name}:axpy", "--symbol", "N=8", "--plan-only")["predicted_cycles"] > 8


@pytest.mark.slow
def test_each_form_has_its_reference():
    dace_programs.axpy.to_sdfg().save("cpu.sdfg")
    sizes = "--symbol", "N=50"
    found = figures("cpu.sdfg", *sizes, "--save-sdfg", "fpga.sdfgz")
    assert found["verified"] and found["reference"].endswith("on the CPU")
    assert "unchecked" in command("fpga.sdfgz", *sizes).stdout
    found = figures(
        "fpga.sdfgz", *sizes, "--mode", "hw-emu", "--report", "r.html", "--verilog", "r.v"
    )
    assert found["verified"] and found["reference"].endswith("in software emulation")
    assert found["cycles"] > 50 and found["form"].startswith("the dataflow form")


@pytest.mark.slow
def test_a_result_that_differs_from_pythons_fails(tmp_path):
    script = (
        "import dace\n@dace.program\ndef f(x: dace.int8[64], y: dace.int32[64]):\n"
        "    for i in range(64):\n        y[i] = {}\n"
    )
    (tmp_path / "f.py").write_text(script.format("x[i] // 2"))
    assert command("f.py").exit_code == 0
    # Python rounds a half to even, and C away from zero.
    (tmp_path / "g.py").write_text(script.format("round(x[i] / 2)"))
    run = command("g.py")
    assert run.exit_code == 1 and "WRONG" in run.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["missing.sdfg"], "missing.sdfg cannot be read"),
        (["cut.sdfg"], "is no SDFG, or is cut short"),
        (["other.sdfg"], "is JSON, but no SDFG"),
        (["broken.py"], "broken.py, line 2 fails: ZeroDivisionError"),
        ([PROGRAMS], "choose one, as in"),
        ([f"{PROGRAMS}:axpy"], "axpy also needs N"),
        ([f"{PROGRAMS}:axpy", "--symbol", "N"], "give NAME=VALUE"),
        ([f"{PROGRAMS}:axpy", "--symbol", "N=2.5"], "N must be a whole number"),
        ([f"{PROGRAMS}:axpy", "--symbol", "N=-3"], "correct the symbols"),
        ([f"{PROGRAMS}:jacobi_2d", "--symbol", "N=9000", "--symbol", "T=2", "--plan-only"], "RAM"),
    ],
)
def test_bad_input_gets_a_message(tmp_path, words, message):
    (tmp_path / "cut.sdfg").write_text('{"type": "SDFG", ')
    (tmp_path / "other.sdfg").write_text("[]")
    (tmp_path / "broken.py").write_text("\n1 / 0\n")
    run = command(*words)
    assert run.exit_code == 2 and message in run.stderr, run.output


@pytest.mark.slow
@needs_opencl_headers
@pytest.mark.parametrize(("vendor", "version"), [("xilinx", "2025.1"), ("intel", "21.4.0")])
def test_several_kernels_are_built_and_run_on_a_card(tmp_path, vendor, version):
    sdfg, _ = dace_graphs.several_kernels()
    project = fk.export(sdfg, "project", vendor=vendor)
    design = Subject(sdfg, fk.target(vendor=vendor), False).form({}).design({})
    env = machine(tmp_path, version) | runtime(vendor, design)
    for goal in ("csim", "synth", "hw", "run_hw"):
        run = make(project, env, goal)
        assert run.returncode == 0, run.stdout + run.stderr
    assert "PASS" in run.stdout
    if vendor == "xilinx":
        (link,) = (call for call in lines(env["STAND_IN_CALLS"]) if call.startswith("v++ -l"))
        assert link.count("kernel.xo") == 3


@pytest.mark.slow
def test_the_banks_of_an_sdfg_are_linked_or_refused(tmp_path):
    sdfg, _ = dace_graphs.spread_over_hbm()
    linked = next(fk.export(sdfg, "hbm", device="u55c").rglob("link.cfg")).read_text()
    assert "sp=main_0_0_1.hbm1_y_d_0:HBM[3]" in linked
    with pytest.raises(fk.FitError, match=r"is in HBM\[0\], and u250 has DDR"):
        fk.export(sdfg, "ddr", device="u250")


@pytest.mark.slow
@pytest.mark.parametrize("device", ["zcu104", "ulx3s-85f"])
def test_the_dataflow_form_is_exported(tmp_path, device):
    arguments = {"M": 8, "N": 20}
    project = fk.export(
        dace_programs.five_point, "p", device=device, arguments=arguments, dataflow=True
    )
    if device == "zcu104":
        assert "PASS" in make(project, machine(tmp_path), "csim").stdout
    else:
        assert list(project.glob("*.v")) + list(project.glob("*.il"))
