"""Hold the result of a user's program against the same program before its transformation."""

from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from fpga_kernels.core.numbers import Array
from fpga_kernels.core.problem import Expected
from fpga_kernels.core.progress import step
from fpga_kernels.core.verdict import Verdict, compare, joined
from fpga_kernels.emulation import software
from fpga_kernels.runtime import sdfgs
from fpga_kernels.runtime.executor import Executor
from fpga_kernels.runtime.own import OwnForm
from fpga_kernels.runtime.subjects import Subject
from fpga_kernels.synthesis.launches import tolerance


def outputs_of(names: list[str], arguments: Mapping[str, Any], returned: Any) -> dict[str, Array]:
    """The arrays that a call has written, and those that it has returned."""
    results = {"result": returned} if returned is not None else {}
    if isinstance(returned, tuple):
        results = {f"result_{at}": each for at, each in enumerate(returned)}
    written = {name: arguments[name] for name in names}
    return written | {
        ("returned_" if name in written else "") + name: np.asarray(v)
        for name, v in results.items()
    }


def verdict_on(
    subject: Subject, before: Mapping[str, Any], outputs: Mapping[str, Array]
) -> Verdict:
    """`before` has a call's arguments as they were, and `outputs` is what `outputs_of` gave."""
    with step("Checking against the program before its transformation"):
        reference, expected = _reference(subject, before)
    verdict = Verdict(0, 0, 0.0, 0.0, None, reference=reference)
    for name, wanted in expected.items():
        got, wanted = _real(outputs[name]), _real(wanted.astype(outputs[name].dtype))
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        found = compare(
            got, Expected(wanted.reshape(got.shape), tolerance(got.dtype) * largest), got.size
        )
        worst = max(verdict.max_error, found.max_error), max(verdict.residual, found.residual)
        verdict = replace(joined(verdict, name, found), max_error=worst[0], residual=worst[1])
    return verdict


def _reference(subject: Subject, before: Mapping[str, Any]) -> tuple[str, dict[str, Array]]:
    from fpga_kernels.frontend import plain

    form = subject.form(before)
    if isinstance(form, OwnForm) or not (form.is_for_cpu or form.is_regular):
        return "", {}
    if subject.program is not None:
        with suppress(plain.NotPlainError):
            arguments = form.made_up(before, 0)
            kinds = form.parameters.scalars
            arguments |= {
                n: kind.type(arguments[n]) for n, kind in kinds.items() if kind.kind == "f"
            }
            returned = plain.run(subject.program, arguments)
            return "the program as plain Python", outputs_of(form.written, arguments, returned)
    arguments, vendor = form.made_up(before, 0), subject.target.vendor
    launch, tensors, finish = form.original().launch(arguments)
    with closing(Executor(lambda each: software.build(*sdfgs.source_of(each), vendor))) as executor:
        executor.run([launch], tensors)
    place = "on the CPU" if form.is_for_cpu else "in software emulation"
    return f"the SDFG as it was given, {place}", outputs_of(form.written, arguments, finish())


def _real(values: Array) -> Array:
    if values.dtype.kind == "c":
        return np.stack([values.real, values.imag], axis=-1)
    return values if values.dtype.kind in "fiu" else np.ascontiguousarray(values).view(np.uint8)
