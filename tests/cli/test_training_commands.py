"""The passes, the algorithms and tuning, as a user types them."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import fpga_kernels as fk
from fpga_kernels.cli.app import app
from fpga_kernels.emulation import cache, winners
from fpga_kernels.runtime import calls
from fpga_kernels.runtime.tuning import Tuner

SMALL = "--array 4x4 --onchip 32KiB"
WITHOUT_DACE = """
import sys
from fpga_kernels.cli.app import app
from fpga_kernels.emulation import cache
cache.generator_digest = lambda: sys.argv[1]
app(sys.argv[2:], standalone_mode=False)
assert "dace" not in sys.modules
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def trials(monkeypatch):
    """The cycles of each run that the tuner makes, from an empty store."""
    counted, real_run = [], calls.run

    def counting(*arguments, **options):
        result = real_run(*arguments, **options)
        counted.extend(filter(None, [result.measurement.cycles]))
        return result

    monkeypatch.setattr(calls, "run", counting)
    winners.forget()
    yield counted
    winners.forget()


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def figures(line):
    result = run(f"{line} --json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def save(**shapes):
    rng = np.random.default_rng(0)
    for name, shape in shapes.items():
        np.save(f"{name}.npy", rng.standard_normal(shape, np.float32))


def test_files_give_each_gradient_its_sizes():
    save(x=(2, 7, 9, 3), w=(3, 3, 3, 5), dy=(2, 4, 5, 5))
    window = f"--stride 2 --pad 1 --dy dy.npy --output out.npy {SMALL}"
    for rest, shape in [
        ("--pass data --w w.npy", (2, 7, 9, 3)),
        ("8 10 --pass data --w w.npy", (2, 8, 10, 3)),
        ("--pass weights --x x.npy", (3, 3, 3, 5)),
    ]:
        assert figures(f"conv {rest} {window}")["verified"]
        assert np.load("out.npy").shape == shape


def test_channel_sums_go_to_their_file():
    options = f"--mask random --channel-sums sums.npy --output y.npy --vendor intel {SMALL}"
    printed = figures(f"conv 6 6 3 5 {options}")["channel_sums"]
    assert np.load("sums.npy").tolist() == printed
    assert printed == pytest.approx(np.load("y.npy").sum(axis=(0, 1, 2)), abs=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--pass bias", "unknown pass 'bias'"),
        ("--pass data --x x.npy", "reads --dy and --w, and not --x"),
        ("--dy x.npy", "reads --x and --w, and not --dy"),
        ("--pass data --dy x.npy", "dy has shape"),
        ("--pass data --dtype int8", "not int8"),
        ("--pass weights --bias 1", "takes no bias"),
        ("--pass data --stride 2 --algorithm winograd4", "stride"),
        ("--algorithm fft", "unknown algorithm 'fft'"),
        ("--separate w", "direct has no transforms"),
        ("--algorithm winograd2 --separate dy", "transforms x and w, not dy"),
        ("--algorithm auto --separate w,filter", "transforms x and w, not filter"),
        ("--algorithm winograd2 --pass data --separate x", "transforms dy and w, not x"),
        ("--algorithm auto --tiling 1x1x1x1x1/1x1x1x1x1/1x1x1x1x1/input", "one algorithm"),
        ("--dtype int8 --channel-sums s.npy", "takes no channel_sums"),
        ("--channel-sums s.npy --output s.npy", "the same file"),
        ("--channel-sums s.npy --plan-only", "--channel-sums needs a run"),
        ("--tune --candidates 3", "one of the two"),
        ("--tune --output missing/y.npy", "there is no folder"),
    ],
)
def test_bad_input_is_refused_by_name(options, message):
    save(x=(1, 8, 8, 4))
    result = run(f"conv 8 8 4 4 {SMALL} {options}")
    assert (result.exit_code, [path.name for path in Path().iterdir()]) == (2, ["x.npy"])
    assert message in result.stderr


@pytest.mark.slow
def test_a_winner_is_measured_once_and_then_needs_no_dace(trials):
    line = f"conv 9 9 8 8 --algorithm direct --double-buffer all --tune {SMALL}"
    assert figures(f"{line} --plan-only")["plan"]["tuned"].startswith("not yet")
    assert not trials
    first = figures(f"{line} --mode hw-emu")
    assert (len(trials), first["cycles"]) == (5, min(trials))
    again = figures(line)["plan"]
    assert len(trials) == 5
    assert again == first["plan"] | {"tuned": again["tuned"]}
    command = [sys.executable, "-c", WITHOUT_DACE, cache.generator_digest(), *line.split()]
    planned = subprocess.run([*command, "--plan-only"], capture_output=True, text=True, check=True)
    assert f"remembered: {min(trials):,} cycles" in planned.stdout
    assert figures(f"{line} --plan-only --bandwidth 8")["plan"]["tuned"].startswith("not yet")
    assert "forgot 1 winners" in run("cache clear --tuning").stdout


@pytest.mark.slow
def test_measurement_overrules_the_order_of_the_shortlist(trials):
    problem, small = fk.conv_problem(9, 9, 8, 8), {"array": "4x4", "onchip": "32KiB"}
    fast, *rest = fk.conv_candidates(problem, count=10_000, **small)
    slow = next(p for p in rest if p.cost.predicted_cycles > 1.3 * fast.cost.predicted_cycles)
    tuner = Tuner(problem, fast.target, None, lambda: [slow, fast])
    assert tuner.winner().tiling == tuner.remembered().tiling == fast.tiling != slow.tiling
    assert len(trials) == 2
    assert replace(tuner, choices="others").remembered() is None


@pytest.mark.slow
def test_gemv_is_tuned_too(trials):
    plan = fk.tune(fk.Gemv(512, 24, fk.FLOAT32), lanes=2, trials=2)
    assert len(trials) == 2
    assert f"measured: {min(trials):,}" in plan.describe()["tuned"]
    assert figures("gemv 512 24 --dtype float32 --lanes 2 --tune")["verified"]
    a, x = np.arange(24 * 512, dtype=np.float32).reshape(24, 512), np.ones(24, np.float32)
    y = fk.gemv(a, x, np.zeros(512, np.float32), lanes=2, tune=True)
    assert np.array_equal(y, a.sum(axis=0))
    assert len(trials) == 2


@pytest.mark.slow
def test_auto_takes_the_winner_that_tuning_left(trials):
    problem, small = fk.conv_problem(12, 12, 8, 8, padding=1), {"array": "2x2", "onchip": "32KiB"}
    winner = fk.tune(problem, trials=2, **small)
    chosen = fk.plan_conv(problem, algorithm="auto", **small)
    assert chosen == winner
    assert chosen.describe()["tuned"].startswith(f"remembered: {min(trials):,}")
