"""`fk.compile`, `fk.cost` and `fk.export` take a user's SDFG and nothing else."""

import numpy as np
import pytest
from support.own_kernels import CASES, ends
from support.stand_ins import machine, make

import fpga_kernels as fk

FIR = CASES["fir"]


@pytest.fixture(scope="module")
def fir():
    with fk.compile(FIR.build()) as kernel:
        yield kernel


def test_a_call_writes_in_place_and_leaves_a_measurement():
    spaced, x = np.full(2 * len(FIR.y), 7, np.int32), FIR.x.copy()
    with fk.compile(FIR.build()) as kernel:
        assert kernel.measurement is None
        assert kernel(x=x, y=spaced[::2], n=len(x)) is None
        first = kernel.measurement
        np.testing.assert_array_equal(spaced[::2], FIR.y)
        kernel(x=[1, 0, 0, 0, 0], y=spaced[1:10:2], n=5)
    assert spaced[1:12:2].tolist() == [3, -7, 12, 5, 0, 7]
    np.testing.assert_array_equal(x, FIR.x)
    assert first.run_seconds > 0 and first.cycles is None and kernel.measurement is not first


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": np.zeros(9, np.int16)}, "x has 9 values, and fir takes 8"),
        ({"y": np.zeros(7, np.int32)}, "y has 7 values, and fir takes 8"),
        ({"n": 2**31}, "n must be"),
        ({"n": 2.5}, "n must be"),
        ({"x": np.full(8, 0.5)}, "x holds float64"),
        ({"x": np.full(8, 40_000)}, "x .*32,?767"),
        ({"y": np.zeros(8, np.int64)}, "give a writable array of int32"),
        ({"y": [0] * 8}, "give a writable array of int32"),
        ({"y": np.broadcast_to(np.int32(0), 8)}, "give a writable array of int32"),
        ({"z": 1}, "fir takes x, y, n, and no symbol z"),
        ({"x": None}, "fir also needs x"),
        ({"n": None}, "fir also needs n"),
    ],
)
def test_wrong_sizes_types_and_names_are_refused_briefly(fir, changes, message):
    arguments = {"x": np.ones(8, np.int16), "y": np.zeros(8, np.int32), "n": 8} | changes
    with pytest.raises(fk.InputError, match=message) as refusal:
        fir(**{name: value for name, value in arguments.items() if value is not None})
    assert len(str(refusal.value)) < 160
    assert not np.any(arguments["y"])


@pytest.mark.parametrize("take", [fk.compile, fk.cost, lambda it: fk.export(it, "project")])
def test_a_kernel_that_was_not_finished_is_refused(take):
    with pytest.raises(fk.InputError, match=r"or the path of one, not Kernel"):
        take(fk.Kernel("unfinished"))


def test_an_export_passes_csim_on_the_given_arguments(tmp_path):
    arguments = FIR.arguments()
    folder = fk.export(FIR.build(), tmp_path / "project", device="u55c", arguments=arguments)
    run = make(folder, machine(tmp_path), "csim")
    assert run.returncode == 0 and "y: identical" in run.stdout, run.stdout + run.stderr
    assert next(folder.glob("designs/*/data/x-*")).read_bytes() == FIR.x.tobytes()
    assert next(folder.glob("designs/*/data/y-*")).read_bytes() == FIR.y.tobytes()
    assert "HBM" in next(folder.glob("designs/*/link.cfg")).read_text()
    assert not arguments["y"].any()


@pytest.mark.parametrize("memory", [{}, {"bandwidth": 2, "latency": 200}], ids=["fast", "slow"])
@pytest.mark.parametrize("name", CASES)
def test_the_cost_is_within_5_percent_of_the_count(name, memory):
    case = CASES[name]
    sdfg, arguments = case.build(), case.arguments()
    cost = fk.cost(sdfg, fk.target(**memory), **case.symbols)
    with fk.compile(sdfg, "hw-emu", **memory) as kernel:
        kernel(**arguments)
    counted = kernel.measurement
    print(name, memory, "predicted", cost.predicted_cycles, "counted", counted.cycles)
    np.testing.assert_array_equal(arguments["y"], case.y)
    assert cost.predicted_bytes == counted.offchip_bytes == case.x.nbytes + case.y.nbytes
    assert cost.predicted_cycles == pytest.approx(counted.cycles, rel=0.05)
    assert cost.roofline_cycles <= counted.cycles


def running_sum():
    kernel, word = fk.Kernel("running_sum"), fk.FLOAT32[1]
    words, results = ends(kernel, word, 8, 8)
    with kernel.element("add") as pe, pe.nest("add", i=8) as (i,):
        total = pe.registers("total", word)
        total[0] = updated = fk.where(fk.index(i).equals(0), 0, total[0]) + words.pop()
        results.push(updated)
    return kernel.finish()


def test_a_float_sum_in_a_register_gets_one_answer_on_every_target(tmp_path):
    sdfg, arrays = running_sum(), {"x": np.ones(8, "f4"), "y": np.zeros(8, "f4")}
    attempts = [
        lambda: fk.compile(sdfg, vendor="xilinx")(**arrays),
        lambda: fk.compile(sdfg, vendor="intel")(**arrays),
        lambda: fk.compile(sdfg, "hw-emu")(**arrays),
        lambda: fk.cost(sdfg),
        lambda: fk.export(sdfg, tmp_path / "project", device="u55c"),
    ]
    messages = set()
    for attempt in attempts:
        with pytest.raises(fk.DependenceError, match=r"the register total.*partial sums") as error:
            attempt()
        messages.add(str(error.value))
    assert len(messages) == 1
    assert not list(tmp_path.iterdir())
