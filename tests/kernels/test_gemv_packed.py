"""The GEMV on an A that the host packs: quantized, float16, or beside a batch."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support.random_convs import checked_run
from support.random_gemvs import KINDS, random_plan
from typer.testing import CliRunner

import fpga_kernels as fk
from fpga_kernels.cli.app import app

INT4 = fk.Gemv(70, 9, fk.FLOAT32, False, beta=0, a_number=fk.INT4, block=32)
NARROW = {"lanes": 64, "banks": 2}


def drawn(problem, seed=0):
    rng = np.random.default_rng(seed)
    return {name: operand.random(rng) for name, operand in problem.operands.items()}


@pytest.fixture(scope="module")
def kernel():
    with fk.compile(fk.plan_gemv(INT4, fk.target(), **NARROW)) as compiled:
        yield compiled


@pytest.mark.parametrize(
    "kind",
    [pytest.param(k, marks=() if at < 3 else pytest.mark.slow) for at, k in enumerate(KINDS)],
)
def test_random_problems_give_the_same_bits_on_both_vendors(kind):
    for seed in range(12):
        xilinx, intel = (
            checked_run(
                random_plan(np.random.default_rng(seed), fk.target(vendor=v), kind), seed=seed
            )
            for v in ("xilinx", "intel")
        )
        assert xilinx.output.tobytes() == intel.output.tobytes()


@pytest.mark.parametrize(
    "kind",
    [pytest.param(k, marks=() if at < 1 else pytest.mark.slow) for at, k in enumerate(KINDS)],
)
def test_hardware_gives_those_bits_in_the_predicted_time(kind):
    for seed in range(4):
        plan = random_plan(np.random.default_rng(seed), fk.target(), kind)
        counted = checked_run(plan, "hw-emu", seed)
        assert counted.output.tobytes() == checked_run(plan, seed=seed).output.tobytes()
        assert counted.measurement.offchip_bytes == plan.cost.predicted_bytes
        assert plan.cost.predicted_cycles == pytest.approx(counted.measurement.cycles, 0.05, 100)


def test_x_keeps_sixteen_bits_of_its_largest_neighbour(kernel):
    """An identity matrix shows what the kernel has made of x."""
    rng, a = np.random.default_rng(0), np.eye(64, dtype=np.int8)
    for size in (1e-44, 1e-36, 1e-10, 1.0, 1e30):
        x = (rng.normal(size=64) * size * 10 ** rng.uniform(-7, 0, 64)).astype(np.float32)
        result = kernel(a=a, scales=np.ones((64, 2)), x=x)
        limit = np.maximum(abs(x).reshape(2, 32).max(axis=1).repeat(32) / 2**16, 2.0**-126)
        assert (abs(result.output - x.astype(float)) <= limit).all() and result.verify()
    x = np.full(64, np.nextafter(np.float32(2), 0, dtype=np.float32))
    result = kernel(a=np.full((3, 64), -8), scales=np.ones((3, 2)), x=x)
    assert result.output.tolist() == [-1024] * 3


@pytest.mark.parametrize("special", [np.inf, np.nan])
def test_an_x_that_is_not_finite_gives_nan(kernel, special):
    operands = drawn(INT4)
    operands["x"][69] = special
    result = kernel(**operands)
    assert np.isnan(result.output).all() and result.verify()
    assert not kernel(**operands, alpha=0).output.any()


def test_one_wrong_weight_is_noticed(kernel):
    operands = drawn(INT4) | {"x": np.ones(70, np.float32)}
    result = kernel(**operands)
    operands["a"][4, 69] ^= 1
    assert result.verify().wrong == 1


def test_one_build_serves_matrices_that_stay_on_the_device(kernel, monkeypatch):
    rng = np.random.default_rng(1)
    floats = {"tall": rng.normal(size=(2500, 40)), "wide": rng.normal(size=(3, 999))}
    weights = {name: fk.quantize(w) for name, w in floats.items()}
    with fk.compile_matrices(weights, **NARROW) as matrices:
        assert matrices.run("wide", np.ones(999)).build_id == kernel.build_id
        monkeypatch.delattr(type(kernel.plan), "launch")
        for name in ("tall", "wide", "wide", "tall"):
            x = rng.normal(size=(2, 1, floats[name].shape[1]))
            np.testing.assert_allclose(
                matrices(name, x), x @ weights[name].dequantized().T, atol=4e-3
            )
        for name, x, message in [("low", [1], "no matrix 'low'"), ("tall", [1], "has 40 columns")]:
            with pytest.raises(fk.InputError, match=message):
                matrices(name, x)


@pytest.mark.parametrize("dtype", ["int4", "int8"])
@pytest.mark.parametrize("zero_points", [False, True])
@pytest.mark.parametrize("block", [None, 20])
def test_quantizing_is_off_by_a_step_at_most(dtype, zero_points, block):
    w = np.random.default_rng(0).normal(size=(5, 47)) * [[0], [1e-9], [1], [1e9], [-1]]
    found = fk.quantize(w, dtype, block, zero_points=zero_points)
    steps = abs(found.scales).reshape(5, -1).repeat(block or 47, axis=1)[:, :47]
    assert (abs(found.dequantized() - w) <= steps * 1.0001).all()
    assert np.mean(abs(found.dequantized() - w)[1:] / steps[1:]) < 0.3


@pytest.mark.slow
def test_plain_matrices_stay_too():
    a = np.arange(-20, 20).reshape(5, 8)
    for matrix in (a, a / 2):
        with fk.compile_matrices({"a": matrix}, batch=2, lanes=4) as matrices:
            assert np.array_equal(matrices("a", a), a @ matrix.T)


def test_packed_weights_take_half_a_byte_beside_their_scales():
    problem = replace(INT4, n=256, m=64, number=fk.FLOAT16)
    operands = drawn(problem)
    plan = fk.plan_gemv(problem, fk.target(), banks=2)
    stripes = fk.pack_gemv(plan, operands["a"], scales=operands["scales"])
    assert {name: each.nbytes for name, each in stripes.items()} == {"A0": 4608, "A1": 4608}
    assert stripes["A1"][:2].view(np.float16) == operands["scales"][32, 0]


def test_a_language_models_matrix_is_predicted_near_the_memorys_speed():
    problem = replace(INT4, n=4096, m=14336, number=fk.FLOAT16)
    cost = fk.plan_gemv(problem, fk.target("u55c")).cost
    assert problem.floor_bytes / cost.predicted_cycles * 300e6 > 0.7 * 460e9
    assert cost.resources.ports == 32


def test_the_command_takes_files_and_exports(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, values in (operands := drawn(INT4)).items():
        np.save(name, values)
    words = "gemv --a a.npy --scales scales.npy --x x.npy --no-transpose --a-dtype int4 --block 32"
    run = CliRunner().invoke(app, f"{words} --lanes 64 --banks 2 --output y.npy --export p --json")
    assert json.loads(run.stdout)["verified"] and (tmp_path / "p" / "Makefile").exists()
    keywords = {"a_dtype": "int4", "block": 32, "transpose": False, **NARROW}
    assert np.array_equal(np.load("y.npy"), fk.gemv(**operands, **keywords))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--a-dtype int4 --block 8", "block must be from 16 to 256"),
        ("--block 32", "only an integer A beside a float x has scales"),
        ("--dtype int8 --zero-points random", "leave the zero points out"),
        ("--dtype float64 --a-dtype int4", "A is float64, and not int4"),
        ("--dtype int8 --alpha 2", "alpha must be 1"),
        ("--batch 9", "batch must be from 1 to 8"),
        ("--a-dtype int4 --lanes 24", "must be 8, 16, 32, 64, 128"),
        ("--a-dtype int4 --onchip 1k", "the budget is 1,024"),
        ("--a-dtype int4 --batch 8 --lanes 16 --device ulx3s-12f", "a smaller batch"),
    ],
)
def test_bad_options_get_a_message(words, message):
    run = CliRunner().invoke(app, f"gemv 64 64 {words}")
    assert run.exit_code == 2 and message in run.stderr, run.output


def test_an_exact_sum_that_could_overflow_is_refused():
    with pytest.raises(fk.InputError, match="could overflow int32"):
        fk.Gemv(5, 2**17, fk.INT8)
    with pytest.raises(fk.InputError, match="int32 could overflow"):
        fk.gemv(np.ones((2, 2), int), [1, 1], [2**31 - 1, 0], dtype="int8")
