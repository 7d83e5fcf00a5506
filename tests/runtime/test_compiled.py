"""The Python calls. All but one share a single build."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from support.gemv_runs import random_operands

import fpga_kernels as fk
from fpga_kernels.core import memory
from fpga_kernels.emulation.worker import Worker
from fpga_kernels.runtime import calls

PLAN = fk.plan_gemv(fk.Gemv(37, 11), fk.target())


@pytest.fixture
def operands():
    return random_operands(PLAN.problem)


@pytest.fixture
def kernel():
    with fk.compile(PLAN) as compiled:
        yield compiled


@pytest.fixture
def named_buffers(monkeypatch):
    """The device buffer that each launch names for the matrix."""
    told, launch = [], Worker.launch

    def spy(self, arrays, scalars, buffers):
        told.append(buffers["A"])
        return launch(self, arrays, scalars, buffers)

    monkeypatch.setattr(Worker, "launch", spy)
    return told


def test_every_public_name_loads():
    assert {"gemv", "compile", "Error"} <= set(fk.__all__)
    assert all(getattr(fk, name) is not None for name in fk.__all__)


def test_gemv_takes_any_layout_and_leaves_its_arguments_alone(operands):
    a, x, y = (operands[name] for name in "axy")
    before = y.copy()
    found = fk.gemv(np.asfortranarray(a).astype(">f8"), x.tolist(), y, alpha=2, beta=3)
    np.testing.assert_allclose(found, 2 * a.T @ x + 3 * y, atol=1e-13)
    np.testing.assert_array_equal(y, before)
    np.testing.assert_allclose(fk.gemv(a[::-2], x[::-2]), a[::-2].T @ x[::-2], atol=1e-13)
    assert found.flags.writeable


def test_one_shot_calls_reuse_a_few_kernels(operands, monkeypatch):
    monkeypatch.setattr(calls, "_recent", {})
    fk.gemv(**operands)
    (first,) = calls._recent.values()
    fk.gemv(operands["a"][:3], operands["x"][:3])
    assert list(calls._recent.values()) == [first]
    for latency in range(60, 60 + calls.RECENT_KERNELS):
        fk.gemv(**operands, latency=latency)
    assert len(calls._recent) == calls.RECENT_KERNELS
    assert first not in calls._recent.values()


def test_a_kept_matrix_stays_on_the_device_and_ignores_later_changes(
    kernel, operands, named_buffers
):
    a, x = operands["a"], operands["x"]
    product = a.T @ x
    kernel.keep(a=a)
    a[:] = 0
    for alpha in (1, 2):
        result = kernel(x=x, alpha=alpha, beta=0)
        np.testing.assert_allclose(result.output, alpha * product, atol=1e-13)
        assert result.verify()
    assert not kernel(a=a, x=x, beta=0).output.any()
    np.testing.assert_allclose(kernel(x=x, beta=0).output, product, atol=1e-13)
    assert not kernel.keep(a=a)(x=x, beta=0).output.any()
    assert [now == before for before, now in pairwise(named_buffers)] == [True, False, False, False]
    kernel.close()
    with pytest.raises(fk.InputError, match="give a too"):
        kernel(x=x, beta=0)


def test_threads_share_a_kernel(kernel, operands):
    a, x = operands["a"], operands["x"]
    kernel.keep(a=a)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda k: kernel(x=k * x, beta=0).output, range(40)))
    np.testing.assert_allclose(found, np.outer(range(40), a.T @ x), atol=1e-12)


def test_a_transformed_sdfg_gets_its_own_build(kernel, operands):
    sdfg = fk.build_sdfg(PLAN)
    sdfg.arrays["A_words"].buffer_size = 9
    with fk.compile(PLAN, sdfg=sdfg) as deeper:
        result = deeper(**operands)
    assert result.verify()
    assert result.build_id != kernel.build_id


def test_a_wrong_element_is_counted_and_named(kernel, operands):
    result = kernel(**operands)
    wrong = result.output.copy()
    wrong[[3, 20]] += [1e-9, 1e-6]
    verdict = replace(result, output=wrong).verify()
    assert (bool(verdict), verdict.wrong, verdict.worst.index) == (False, 2, (20,))
    assert verdict.residual == pytest.approx(1e-6 / (37 * 11), rel=1e-3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": np.zeros(12)}, r"x has shape \(12,\), and this problem needs \(11,\)"),
        ({"a": np.zeros(37)}, "must be a matrix"),
        ({"a": np.zeros((0, 37))}, "M must be from 1"),
        ({"a": [[1.0, 2.0], [3.0]]}, "not a rectangular array"),
        ({"x": np.zeros(11, complex)}, "holds complex128"),
        ({"x": np.ma.masked_all(11)}, "masked"),
        ({"alpha": "two"}, "alpha holds str"),
        ({"vendor": "lattice"}, "unknown vendor"),
        ({"mode": "fast"}, "unknown mode"),
        ({"vcd": "waves.vcd"}, "vcd does not apply to sw-emu"),
        ({"lane": 4}, "no option lane"),
        ({"banks": 5}, "banks on u250 must be from 1 to 4"),
        ({"dtype": "int8"}, "convert it to int8 first"),
    ],
)
def test_bad_arguments_are_refused(operands, changes, message):
    with pytest.raises(fk.InputError, match=message):
        fk.gemv(**operands | changes)


def test_a_kernel_refuses_what_its_build_cannot_do(kernel, operands):
    with pytest.raises(fk.InputError, match="and not z"):
        kernel(**operands, z=1)
    with pytest.raises(fk.InputError, match="alpha is no operand"):
        kernel.keep(alpha=2)
    fixed = fk.plan_gemv(PLAN.problem, PLAN.target, specialize=True)
    with pytest.raises(fk.InputError, match="needs another build"):
        kernel.run(fixed, operands)
    with pytest.raises(fk.InputError, match=r"a has shape \(5, 37\)"):
        fk.compile(fixed)(**operands | {"a": np.zeros((5, 37))})


def test_memory_is_checked_before_it_is_taken(kernel, monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 1 << 30)
    rows = 10**7
    with pytest.raises(fk.InputError, match="of memory, and 1 GiB is free"):
        kernel(a=np.broadcast_to(1.0, (rows, 37)), x=np.broadcast_to(1.0, rows), beta=0)


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual = (Path(__file__).parents[2] / "docs" / "run.md").read_text()
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), names)
    assert names["result"].verify()
