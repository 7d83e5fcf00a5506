"""The commands, as a user types them."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import fpga_kernels
from fpga_kernels.cli.app import app
from fpga_kernels.core import memory
from fpga_kernels.emulation import cache
from fpga_kernels.kernels.gemv.plan import GemvPlan

PROMISED_KEYS = {
    *("verified", "max_error", "sdfg", "build_id", "build_seconds", "run_seconds", "macs"),
    *("multipliers", "onchip_bytes", "floor_bytes", "roofline_cycles", "predicted_cycles"),
    "predicted_bytes",
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def python(*arguments, **env):
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True)


def test_a_run_prints_its_plan_and_verdict_and_writes_nothing():
    result = run("gemv 37 11 --alpha -2")
    lines = {line[:11].strip(): line[11:] for line in result.stdout.splitlines()}
    assert result.exit_code == 0
    assert lines["kernel"] == "gemv_transposed_37xM"
    assert lines["verdict"] == "verified against NumPy"
    assert {"plan", "predicted", "residual"} <= set(lines)
    assert not list(Path().iterdir())


def test_json_has_the_promised_keys_and_one_build_serves_any_m():
    few, many = (json.loads(run(f"gemv 37 {m} --json").stdout) for m in (1, 300))
    assert set(few) >= PROMISED_KEYS and "cycles" not in few
    assert few["verified"] is many["verified"] is True
    assert few["build_id"] == many["build_id"]
    assert (many["macs"], many["floor_bytes"]) == (37 * 300, 8 * (37 * 300 + 300 + 2 * 37))


def test_files_imply_the_sizes_and_the_type():
    rng = np.random.default_rng(0)
    a, x, y = rng.random((11, 37)), rng.random(11), rng.random(37)
    for name, values in {"a": a, "x": x, "y": y, "narrow": a.astype(np.float32)}.items():
        np.save(name, values)
    assert run("gemv --a a.npy --x x.npy --output product").exit_code == 0
    np.testing.assert_allclose(np.load("product"), a.T @ x)
    assert run("gemv --a a.npy --x x.npy --y y.npy --beta 3 --output y.npy").exit_code == 0
    np.testing.assert_allclose(np.load("y.npy"), a.T @ x + 3 * y)
    assert "16 lanes" in run("gemv --a narrow.npy --plan-only").stdout
    assert (
        "gemv_11x37"
        in run("gemv --x x.npy --y y.npy --no-transpose --specialize --plan-only").stdout
    )


def test_a_wrong_result_exits_1_with_the_count_and_the_worst_element(monkeypatch):
    honest = GemvPlan.outputs

    def spoiled(plan, tensors):
        outputs = honest(plan, tensors)
        outputs.main[5] += 1
        return outputs

    monkeypatch.setattr(GemvPlan, "outputs", spoiled)
    result = run("gemv 37 11")
    assert result.exit_code == 1
    assert "WRONG in 1 of 37 elements; the worst is [5]" in result.stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("gemv", "N is missing"),
        ("gemv 0 4", "N must be from 1"),
        ("gemv 4 -4", "M must be from 1"),
        ("gemv 99999999999999999999 4", "N must be from 1"),
        ("gemv 1000000 1000000", "of a memory bank"),
        ("gemv 30000 30000", "of memory, and 1 GiB is free"),
        ("gemv 4 4 --device u999", "unknown device 'u999'"),
        ("gemv 4 4 --device u250 --vendor intel", "made by xilinx"),
        ("gemv 4 4 --dtype float", "unknown number format"),
        ("gemv 4 4 --onchip 1k", "the budget is 1,024"),
        ("gemv 4 4 --bandwidth nan", "bandwidth must be a number"),
        ("gemv 4 4 --seed -1", "--seed must be from 0"),
        ("gemv 4 4 --stall-seed 1", "--stall-seed does not apply to sw-emu"),
        ("gemv 4 4 --mode hw-emu --simulator spice", "spice"),
        ("gemv 4 4 --plan-only --output y.npy", "--output needs a run"),
        ("gemv 4 4 --output nowhere/y.npy", "there is no folder nowhere"),
        ("gemv 4 4 --output y --save-sdfg y", "the same file"),
        ("gemv --a missing.npy", "missing.npy cannot be read"),
        ("gemv 4 4 --a a.npy", "N is 4, and the files imply 3"),
        ("gemv --a a.npy --x a.npy", "x has shape (2, 3)"),
        ("gemv --a a.npy --beta 2", "give that with --y"),
    ],
)
def test_bad_input_exits_2_with_the_cause(line, message, monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 1 << 30)
    np.save("a.npy", np.zeros((2, 3)))
    result = run(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_missing_compiler_is_named_by_a_run_and_by_doctor(monkeypatch):
    assert run("doctor").exit_code == 0
    monkeypatch.setenv("CXX", "no-such-compiler")
    failed, doctor = run("gemv 37 11"), run("doctor")
    assert failed.exit_code == doctor.exit_code == 2
    assert "no-such-compiler" in failed.stderr
    assert "missing: install g++" in doctor.stdout


def test_a_fault_of_ours_gives_no_traceback(monkeypatch):
    monkeypatch.setattr(GemvPlan, "describe", lambda _: 1 / 0)
    result = run("gemv 4 4 --plan-only")
    assert result.exit_code == 1
    assert result.stderr.startswith("internal error: ZeroDivisionError")


def test_devices_lists_the_table():
    assert "4 x 16 GiB DDR" in run("devices").stdout
    assert json.loads(run("devices arria10-pac --json").stdout)["arria10-pac"]["family"] == "intel"


def test_the_cache_is_shown_and_cleared(tmp_path, monkeypatch):
    monkeypatch.setenv("FPGA_KERNELS_CACHE", str(tmp_path))
    cache.entry("test", ["key"], lambda folder: (folder / "file").write_text("text"))
    assert "entries  1" in run("cache").stdout
    assert run("cache clear").exit_code == 0
    assert "entries  0" in run("cache show").stdout


@pytest.mark.parametrize("line", ["gemv 37 11", "gemv --help", "gemv 38 11 --plan-only"])
def test_quick_commands_neither_import_dace_nor_build(line):
    run("gemv 37 11")
    result = python("-X", "importtime", "-m", "fpga_kernels", *line.split())
    imported = {entry.rpartition("|")[2].strip() for entry in result.stderr.splitlines()}
    assert result.returncode == 0
    assert "numpy" in imported
    # No source is generated, and so none compiled, without jinja2.
    assert not imported & {"dace", "sympy", "amaranth", "jinja2"}


def test_typers_launcher_runs_gemv_and_a_plain_import_does_nothing():
    path = str(Path(fpga_kernels.__file__).parent / "cli" / "toplevel")
    launched = python(
        "-m", "typer", "gemv", "8", "9", "--specialize", "--plan-only", PYTHONPATH=path
    )
    assert launched.returncode == 0
    assert "gemv_transposed_8x9" in launched.stdout
    imported = python("-c", "import typer.cli, gemv", "gemv", "8", "9", PYTHONPATH=path)
    assert (imported.returncode, imported.stdout, imported.stderr) == (0, "", "")


def test_a_long_step_shows_on_stderr_and_ctrl_c_ends_it_cleanly(tmp_path):
    compiler = tmp_path / "slow-compiler"
    compiler.write_text('#!/bin/sh\n[ "$1" = --version ] || exec sleep 5\n')
    compiler.chmod(0o755)
    with subprocess.Popen(
        [sys.executable, "-m", "fpga_kernels", "gemv", "37", "11"],
        env=os.environ | {"CXX": str(compiler)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert any(line.startswith("Compiling") for line in process.stderr)
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate(timeout=60) == ("", "interrupted\n")
    assert process.returncode == 130


@pytest.mark.slow
def test_hardware_emulation_reports_its_counts():
    line = "gemv 64 64 --lanes 1 --dtype float32 --mode hw-emu"
    text = run(f"{line} --vcd waves.vcd --details").stdout
    assert text.index("verdict") < text.index("starved") and "starved" not in run(line).stdout
    assert all(word in text for word in ("counted", "starved", "peak", "bottleneck  The array"))
    assert "$enddefinitions" in Path("waves.vcd").read_text()
    figures = json.loads(run(f"{line} --json").stdout)
    assert figures["cycles"] > figures["roofline_cycles"]
    assert figures["offchip_bytes"] == figures["floor_bytes"]
