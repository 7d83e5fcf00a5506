"""Users' own DaCe programs give NumPy's results: on both vendors, and in hardware emulation."""

import runpy
from pathlib import Path

import dace
import numpy as np
import pytest
from support import dace_graphs, dace_programs, random_programs
from support.dace_programs import PROGRAMS, REGULAR, N, axpy, five_point

import fpga_kernels as fk

EXAMPLES = Path(__file__).parents[2] / "examples"


def cases(every, *quick):
    return [pytest.param(*case, marks=() if case in quick else pytest.mark.slow) for case in every]


@pytest.mark.parametrize(
    ("name", "vendor"),
    cases(
        [(n, v) for n in PROGRAMS for v in ("xilinx", "intel")],
        ("doitgen", "xilinx"),
        ("extremes", "intel"),
    ),
)
def test_a_program_for_the_cpu_runs_on_a_vendor(name, vendor):
    with fk.compile(PROGRAMS[name], vendor=vendor) as kernel:
        dace_programs.assert_right(PROGRAMS[name], kernel)


@pytest.mark.parametrize(("name",), cases([(name,) for name in REGULAR], ("five_point",), ("mvt",)))
def test_a_regular_program_is_counted_as_predicted(name):
    program = PROGRAMS[name]
    with fk.compile(program, "hw-emu") as kernel:
        dace_programs.assert_right(program, kernel)
    sizes = {n: v for n, v in dace_programs.SYMBOLS.items() if n in program.to_sdfg().symbols}
    predicted = fk.cost(program, **sizes).predicted_cycles
    assert predicted == pytest.approx(kernel.measurement.cycles, rel=0.1, abs=100)


GRAPHS = {
    (build.__name__, vendor): build
    for vendor, own in dace_graphs.ONLY.items()
    for build in dace_graphs.ON_BOTH + own
}


@pytest.mark.parametrize(
    ("name", "vendor"),
    cases(
        GRAPHS, ("stream_array", "intel"), ("python_meaning", "intel"), ("partial_write", "xilinx")
    ),
)
def test_a_feature_of_the_back_ends(name, vendor):
    sdfg, expected = GRAPHS[name, vendor]()
    before = sdfg.hash_sdfg()
    with fk.compile(sdfg, vendor=vendor) as kernel:
        dace_graphs.assert_right(kernel, expected)
    assert sdfg.hash_sdfg() == before


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["cpp_tasklet", "python_meaning", "conflicts", "views", "partial_write"]
)
def test_an_sdfg_for_the_fpga_is_counted(name):
    sdfg, expected = getattr(dace_graphs, name)()
    with fk.compile(sdfg, "hw-emu") as kernel:
        dace_graphs.assert_right(kernel, expected)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_random_program(seed):
    random_programs.assert_right(seed, "hw-emu")


def test_streams_take_about_an_element_a_cycle():
    assert fk.cost(axpy, N=10_000).predicted_cycles < 10_000 / 0.9
    cost = fk.cost(five_point, M=256, N=256)
    assert cost.predicted_cycles < 256**2 / 0.9 and cost.resources.ports == 2


@pytest.mark.slow
def test_a_compile_time_argument_gets_a_build_for_each_value():
    @dace.program
    def scaled(x: dace.int32[3], factor: dace.compiletime):
        return x * factor

    with fk.compile(scaled) as kernel:
        assert [kernel(np.arange(3), factor)[2] for factor in (2, 5)] == [4, 10]


def test_it_is_called_as_daces_is():
    offsets = np.arange(5, dtype=np.float32)

    @dace.program
    def shifted(x: dace.float32[N], out: dace.float32[N], gain: dace.float32 = 2.0):
        out[:] = gain * x + offsets[3]
        return x + 1

    wide = np.zeros((7, 2), np.float32)
    with fk.compile(shifted) as kernel:
        assert kernel(np.ones(7), wide[:, 1]).tolist() == [2] * 7
        assert wide.tolist() == [[0, 5]] * 7
        assert kernel(x=np.ones(2), out=wide[0], gain=-3, N=2).shape == (2,)
        assert wide[0].tolist() == [0, 0]
        for arguments, message in [
            ({"x": np.ones(3), "out": wide[0]}, r"takes \(.,\), which is \[N\]"),
            ({"x": np.ones(2), "out": np.ones(2)}, "give a writable array of float32"),
            ({"x": np.ones(2)}, "also needs out"),
            ({"x": np.ones(2), "out": wide[0], "M": 3}, "and no M"),
        ]:
            with pytest.raises(fk.InputError, match=message):
                kernel(**arguments)


@pytest.mark.slow
def test_a_program_without_types_takes_them_from_each_call():
    @dace.program
    def doubled(x):
        return x + x

    with fk.compile(doubled) as kernel:
        for x in (np.arange(3), np.ones((2, 2), np.float32)):
            assert (result := kernel(x)).dtype == x.dtype and np.array_equal(result, 2 * x)


@pytest.mark.slow
def test_the_transformation_gives_an_sdfg_that_is_saved_and_taken_back(tmp_path):
    sdfg = dace_programs.atax.to_sdfg()
    sdfg.specialize({"M": 21, "N": 37})
    assert sdfg.apply_transformations(fk.ToDataflow) == 1
    fk.save_sdfg(sdfg, tmp_path / "atax.sdfg")
    dace.SDFG.from_file(tmp_path / "atax.sdfg").validate()
    with fk.compile(tmp_path / "atax.sdfg", vendor="intel") as kernel:
        dace_programs.assert_right(dace_programs.atax, kernel)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("softmax", r"tasklet '.*' \(dace_programs.py, line \d+\): a datapath has no function exp"),
        ("collatz", r"state '.*' \(dace_programs.py, line \d+\): its loop does not count"),
        ("spmv", r"\(dace_programs.py, line \d+\): .*the data"),
        ("rotate", r"\(dace_programs.py, line \d+\): .* is not affine"),
    ],
)
def test_an_irregular_program_is_refused_by_node_and_line(name, message):
    sizes = {n: 5 for n in "MNK" if n in PROGRAMS[name].to_sdfg().symbols}
    with pytest.raises(fk.SubsetError, match=message):
        fk.cost(PROGRAMS[name], **sizes)


@pytest.mark.parametrize(
    ("build", "vendor", "message"),
    [
        (lambda: dace_graphs.shift_register()[0], "xilinx", "taps is a shift register"),
        (lambda: dace_graphs.spread_over_hbm()[0], "intel", "x_d is in HBM"),
        (lambda: dace_graphs.elementwise("half", "b = a", dace.float16), "xilinx", "x is float16"),
    ],
)
def test_what_dace_would_get_wrong_is_refused(build, vendor, message):
    with pytest.raises(fk.SubsetError, match=message):
        fk.compile(build(), vendor=vendor).build()


@pytest.mark.slow
def test_a_read_past_a_device_array_is_caught():
    sdfg, main = dace_graphs.frame("stray")
    sdfg.add_symbol("far", dace.int32)
    dace_graphs.mapped(main, "f", {"i": "0:8"}, {"a": "x_d[i + far]"}, "b = a", {"b": "y_d[i]"})
    x = np.zeros(dace_graphs.SIZE, np.float32)
    with pytest.raises(fk.RunError, match=r"crashed .* in element f"):
        fk.compile(sdfg)(x=x, y=x.copy(), far=60)


def test_the_systolic_example_runs_and_names_its_deadlock(capsys):
    runpy.run_path(str(EXAMPLES / "systolic.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "verified: True" in printed and "waits to write c_pipe[1], which holds 8 of 8" in printed


@pytest.mark.slow
def test_the_plain_gemv_runs_on_every_target(capsys):
    runpy.run_path(str(EXAMPLES / "dace_gemv.py"), run_name="__main__")
    assert capsys.readouterr().out.count("verified: True") == 3
