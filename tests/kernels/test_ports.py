"""A tensor has one port however wide its words are, and small tensors share one."""

import numpy as np
import pytest
from support.random_convs import checked_run

import fpga_kernels as fk

SMALL = {"onchip": "64KiB"}
RESIDUAL = {"residual_scales": fk.Residual(0.02, 0.03, 0.04)}
EVERY_FLOAT = {"tensors": ["bias", "skip", "y_old", "mask"], "channel_sums": True, "beta": 0.5}
EVERY_INTEGER = {"tensors": ["w_zero_point", "bias", "skip", "scale", "residual"], **RESIDUAL}


def ports(plan):
    return max(len(design.program.masters) for design in plan.designs)


@pytest.mark.parametrize("device", ["u250", "zcu104"])
@pytest.mark.parametrize("l3", [None, "100KiB"])
@pytest.mark.parametrize(
    "keywords",
    [
        {"array": "32x3", **EVERY_FLOAT},
        {"array": "24x1", "algorithm": "winograd2", **EVERY_FLOAT},
        {"array": "32x16", "dtype": "int8", **EVERY_INTEGER},
    ],
)
def test_a_convolution_has_at_most_six_ports(device, l3, keywords):
    planning = {name: keywords.get(name) for name in ("array", "algorithm")}
    stated = {name: value for name, value in keywords.items() if name not in planning}
    problem = fk.conv_problem(6, 6, 600, 40, **stated)
    plan = fk.plan_conv(problem, fk.target(device), l3=l3, **planning)
    assert plan.engine.adds_partial == bool(l3)
    assert ports(plan) == 6


def test_a_plain_convolution_has_three_ports():
    assert ports(fk.plan_conv(fk.conv_problem(8, 8, 64, 64, dtype="int8"), array="32x32")) == 3


@pytest.mark.parametrize(("banks", "transpose"), [(1, False), (3, True), (30, False), (30, True)])
def test_a_gemv_has_a_port_for_each_bank_and_two_more(banks, transpose):
    problem = fk.Gemv(4096, 4096, fk.FLOAT32, transpose, 1.0, 1.0)
    assert ports(fk.plan_gemv(problem, fk.target("u55c"), banks=banks, lanes=8)) == banks + 2


@pytest.mark.parametrize(
    ("mode", "base"),
    [
        ("sw-emu", "u250"),
        ("sw-emu", "arria10-pac"),
        pytest.param("hw-emu", "u250", marks=pytest.mark.slow),
    ],
)
def test_words_cross_a_narrow_bus_in_beats(mode, base, tmp_path):
    """Each word is wider than the bus or needs padding, and three tensors share a port."""
    board = tmp_path / "narrow.toml"
    board.write_text(f'version = 2\nbase = "{base}"\nbus_bytes = 8\n')
    target = fk.target(str(board))
    for absent in ([], ["bias", "skip"]):
        tensors = [name for name in EVERY_INTEGER["tensors"] if name not in absent]
        problem = fk.conv_problem(5, 4, 45, 7, dtype="int8", tensors=tensors, **RESIDUAL)
        plan = fk.plan_conv(problem, target, array="3x10", stages="all", **SMALL)
        assert [side.name for side in plan.engine.side_ports["element_sides"]] == [
            "skip",
            "residual",
        ]
        counted = checked_run(plan, mode).measurement.offchip_bytes
        assert counted in (None, plan.cost.predicted_bytes)


def test_tensors_of_any_formats_share_a_port():
    formats = {"a": "int4", "b": "float16", "c": "uint8", "d": "float32"}

    def chain(sums, a, b, c, d):
        return sums + (a.to(fk.INT32) * c.to(fk.INT32)).to(fk.FLOAT32) + b.to(fk.FLOAT32) * d

    def reference(sums, a, b, c, d):
        return sums + a.astype(int) * c + b.astype(np.float32) * d

    epilogue = fk.epilogue(chain, reference, result="float32", per_element=formats)
    plan = fk.plan_conv(fk.conv_problem(4, 5, 2, 7, epilogue=epilogue), array="3x1", **SMALL)
    assert ports(plan) == 4
    checked_run(plan)


def test_a_stage_that_cannot_be_built_is_refused_by_name():
    problem = fk.conv_problem(4, 4, 2, 2, dtype="int8")
    with pytest.raises(fk.InputError, match="the stage 'alpha'; choose from w_zero_point, bias"):
        fk.plan_conv(problem, stages="bias,alpha")
    with pytest.raises(fk.InputError, match="no spare stages"):
        fk.plan_conv(problem, stages="all", specialize=True)


def test_layers_share_a_build_if_its_stages_are_named():
    def design(stages=None, **keywords):
        return fk.plan_conv(fk.conv_problem(6, 6, 3, 3, **keywords), stages=stages).designs[0]

    assert design() != design(relu=True) != design(tensors=["bias"])
    assert design("bias,clip") == design("bias", relu=True) == design("clip", tensors=["bias"])
