"""Hold an output against its reference."""

from dataclasses import dataclass, replace

import numpy as np

from fpga_kernels.core.errors import RunError
from fpga_kernels.core.numbers import Array
from fpga_kernels.core.problem import Expected, Outputs, Problem, WithExtras


@dataclass(frozen=True)
class Miss:
    """One element of the output, beside what it should be."""

    index: tuple[int, ...]
    value: float
    expected: float
    tolerance: float
    output: str = ""
    """The output's name, if it is not the main one."""


@dataclass(frozen=True)
class Verdict:
    elements: int
    wrong: int
    max_error: float
    residual: float
    """The norm of the error, over the problem's multiply-adds."""
    worst: Miss | None
    """Of the wrong elements, the one that is furthest beyond its tolerance."""
    advice: str = ""
    """A likely cause of the wrong elements and its remedy, if one is known."""
    reference: str = "NumPy"
    """What the result was held against. It is empty if there was nothing."""

    @property
    def verified(self) -> bool:
        return self.wrong == 0

    def __bool__(self) -> bool:
        return self.verified


def judge(problem: Problem, outputs: Outputs, expected: Expected) -> Verdict:
    """The verdict on all outputs. The error and the residual are those of the main one."""
    verdict = compare(outputs.main, expected, problem.macs)
    extras = problem.extras(outputs.main) if isinstance(problem, WithExtras) else {}
    for name, wanted in extras.items():
        if name not in outputs.extras:
            raise RunError(f"the plan gave no {name}")
        verdict = joined(verdict, name, compare(outputs.extras[name], wanted, problem.macs))
    return verdict


def joined(verdict: Verdict, name: str, found: Verdict) -> Verdict:
    """A verdict, with that on a further output."""
    return replace(
        verdict,
        elements=verdict.elements + found.elements,
        wrong=verdict.wrong + found.wrong,
        worst=verdict.worst or (found.worst and replace(found.worst, output=name)),
        advice=verdict.advice if verdict.wrong else found.advice,
    )


@np.errstate(all="ignore")
def compare(output: Array, expected: Expected, macs: int) -> Verdict:
    """The verdict on one output. A NaN or an infinity is right only where the reference has it."""
    if output.shape != expected.values.shape:
        raise RunError(f"the output has shape {output.shape}, not {expected.values.shape}")
    values, wanted = output.reshape(-1), expected.values.reshape(-1)
    errors = np.abs(np.subtract(values, wanted, dtype=np.float64))
    special = np.flatnonzero(~np.isfinite(errors))
    got, rounded = values[special], wanted[special].astype(output.dtype)
    errors[special] = np.where((got == rounded) | np.isnan(got) & np.isnan(rounded), 0, np.inf)
    tolerances = np.broadcast_to(expected.tolerance, output.shape).reshape(-1)
    wrong = np.flatnonzero((errors != 0) & ~(errors <= tolerances) | np.isinf(errors))
    worst = None
    if wrong.size:
        at = wrong[np.argmax(errors[wrong] - tolerances[wrong])]
        index = tuple(map(int, np.unravel_index(at, output.shape)))
        worst = Miss(index, values[at].item(), wanted[at].item(), float(tolerances[at]))
    largest = float(errors.max(initial=0))
    # Scaled, so that the squares of large errors do not overflow.
    norm = largest * float(np.linalg.norm(errors / largest)) if 0 < largest < np.inf else largest
    advice = expected.advice if worst else ""
    return Verdict(output.size, wrong.size, largest, norm / max(1, macs), worst, advice)
