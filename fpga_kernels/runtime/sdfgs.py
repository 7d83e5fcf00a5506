"""Designs as SDFGs, and a user's SDFG as a design. Only these calls and a new build load DaCe."""

from __future__ import annotations

import copy
import gzip
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from fpga_kernels.core.errors import InputError
from fpga_kernels.core.files import PathLike, replacing
from fpga_kernels.core.frames import Frame
from fpga_kernels.core.numbers import Word
from fpga_kernels.core.progress import step
from fpga_kernels.dataflow.listing import listing
from fpga_kernels.dataflow.program import Program
from fpga_kernels.emulation.software import WHOLE, using_dace
from fpga_kernels.planning.plan import Design, Plan

if TYPE_CHECKING:
    from dace import SDFG


@dataclass(frozen=True, eq=False)
class GivenSdfg(Design):
    """A copy of a user's SDFG, which is within our subset."""

    sdfg: SDFG = field(repr=False)

    @staticmethod
    def of(sdfg: SDFG) -> GivenSdfg:
        if not any(kind.__name__ == "SDFG" for kind in type(sdfg).__mro__):
            kind = type(sdfg).__name__
            raise InputError(f"give a plan, or the SDFG that kernel.finish() returns, not {kind}")
        with using_dace:
            return GivenSdfg(copy.deepcopy(sdfg))

    @property
    def name(self) -> str:
        return str(self.sdfg.name)

    def record(self) -> Program:
        with using_dace:
            from fpga_kernels.dataflow import subset

            return subset.read(self.sdfg)


@dataclass(frozen=True, eq=False)
class WholeSdfg(GivenSdfg):
    """One that is generated as it stands. It has no Program, so only vendors' source is made."""

    lanes: Mapping[str, Word] = field(repr=False)

    @property
    def words(self) -> Mapping[str, Word]:
        return self.lanes

    @property
    def frames(self) -> Mapping[str, Frame]:
        return {}


def stand_in(plan: Plan, sdfg: SDFG | None) -> Callable[[Design], Design]:
    """What to build for each of a plan's designs, if `sdfg` takes the main one's place."""
    replaced = {} if sdfg is None else {plan.designs[0]: GivenSdfg.of(sdfg)}
    return lambda design: replaced.get(design, design)


def build_sdfg(plan: Plan) -> SDFG:
    """A fresh SDFG of the plan's main design, to inspect, or to transform and give to `compile`."""
    return design_sdfg(plan.designs[0])


def design_sdfg(design: Design) -> SDFG:
    with using_dace, step(f"Building the SDFG {design.name}"):
        from fpga_kernels.dataflow.to_sdfg import to_sdfg

        return (
            copy.deepcopy(design.sdfg) if isinstance(design, GivenSdfg) else to_sdfg(design.program)
        )


def source_of(design: Design) -> tuple[str, Callable[[], SDFG]]:
    """What every target builds from: a key made of what is built, and what makes its SDFG."""
    given = _text(design.sdfg) if isinstance(design, GivenSdfg) else ""
    kind = WHOLE if isinstance(design, WholeSdfg) else listing(design.program)
    return kind + given, partial(design_sdfg, design)


def save_sdfg(sdfg: SDFG, path: PathLike) -> None:
    """Write a file that DaCe opens without this package. One named .sdfgz is compressed."""
    data = _text(sdfg).encode()
    with replacing(path) as file:
        file.write(gzip.compress(data, mtime=0) if Path(path).suffix == ".sdfgz" else data)


def _text(sdfg: SDFG) -> str:
    with using_dace:
        from fpga_kernels.hls.saving import to_text

        return to_text(sdfg)
