"""Saved SDFGs come back whole. release_1/ has two of the first release, each with one launch."""

import json
from pathlib import Path

import numpy as np
import pytest

import fpga_kernels as fk
from fpga_kernels.dataflow.listing import listing
from fpga_kernels.runtime.subjects import Subject

FOLDER = Path(__file__).with_name("release_1")


def program_of(subject):
    return Subject(subject, fk.target(), True).form({}).design({}).program


def test_a_saved_kernel_is_the_same_kernel(tmp_path):
    problem = fk.conv_problem(5, 5, 4, 4, dtype=fk.INT8, shift=4)
    sdfg = fk.build_sdfg(fk.plan_conv(problem, fk.target(), array="2x4"))
    fk.save_sdfg(sdfg, tmp_path / "conv.sdfgz")
    assert listing(program_of(tmp_path / "conv.sdfgz")) == listing(program_of(sdfg))


def test_an_edited_tasklet_counts_and_not_its_old_datapath(tmp_path):
    kernel = fk.Kernel("edited")
    x, y = kernel.input("x", fk.INT16[1], 4), kernel.output("y", fk.INT16[1], 4)
    with kernel.element("add") as pe, pe.nest("add", i=4) as (i,):
        y[i] = x[i] + 1234
    fk.save_sdfg(kernel.finish(), path := tmp_path / "edited.sdfg")
    path.write_text(path.read_text().replace("(uint)1234", "(uint)-7"))
    assert "1234" in json.dumps(path.read_text())
    with fk.compile(path) as compiled:
        compiled(x=np.arange(4, dtype=np.int16), y=(result := np.zeros(4, np.int16)))
    assert result.tolist() == [-7, -6, -5, -4]


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("rows", "sw-emu"),
        *(pytest.param(n, "hw-emu", marks=pytest.mark.slow) for n in ("rows", "conv_int4")),
    ],
)
def test_an_sdfg_of_the_first_release_gives_what_it_gave(name, mode):
    words, launch = program_of(FOLDER / f"{name}.sdfgz").tensors, np.load(FOLDER / f"{name}.npz")
    arguments, expected = {}, {}
    for (kind, tensor), values in ((key.split("_", 1), launch[key]) for key in launch):
        arguments[tensor] = values[()] if kind == "is" else values.view(words[tensor].number.dtype)
        if kind == "out":
            expected[tensor], arguments[tensor] = (
                arguments[tensor],
                np.zeros_like(arguments[tensor]),
            )
    with fk.compile(FOLDER / f"{name}.sdfgz", mode) as kernel:
        kernel(**arguments)
    assert expected and all(np.array_equal(arguments[name], expected[name]) for name in expected)
