"""Recorded launches, which become the test of an exported project."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fpga_kernels.core.bindings import Binding, bind
from fpga_kernels.core.numbers import Number
from fpga_kernels.core.signature import Buffers, Bytes, Scalars
from fpga_kernels.core.sources import Sources
from fpga_kernels.core.templates import render
from fpga_kernels.planning.plan import Design
from fpga_kernels.synthesis import TEMPLATES, folder

# The error that reordered sums may have, in last places of the array's largest value. A float16
# result is rounded once, from a wider sum.
_TOLERANCE_STEPS = {16: 4, 32: 1024, 64: 1024}


@dataclass(frozen=True)
class RecordedLaunch:
    """One run of a design, with the bytes that went into each port or came out of it."""

    name: str
    design: Design
    sources: Sources
    scalars: Scalars
    arrays: Mapping[str, Bytes]
    """Each port's array after `Executable.launch`, if it was sent or fetched."""
    output_numbers: Mapping[str, Number]
    """The format of each tensor that it writes, which decides how results are compared."""
    buffers: Buffers = field(default_factory=dict)
    engine: int = 0
    olds: Mapping[str, Bytes] = field(default_factory=dict)
    """What each port that updates its array was sent."""

    @property
    def bindings(self) -> list[Binding]:
        return bind(self.sources.signature, self.arrays, self.scalars, self.buffers)


def files(launches: Sequence[RecordedLaunch]) -> dict[str, bytes]:
    """launches.txt, as host/test.cpp describes it, and the data that it names."""
    data: dict[str, bytes] = {}
    # Buffers are numbered afresh, so that the same launches always give the same file.
    named = dict.fromkeys(number for launch in launches for number in launch.buffers.values())
    numbers: dict[int | None, int] = {number: at for at, number in enumerate(named, 1)}
    listed = [
        (" ".join(each.name.split()), each.engine, _arguments(each, numbers, data))
        for each in launches
    ]
    engines = max(each.design.engines for each in launches)
    text = render(TEMPLATES / "launches.txt.j2", launches=listed, engines=engines)
    return {"launches.txt": text.encode(), **data}


def _arguments(
    launch: RecordedLaunch, numbers: Mapping[int | None, int], data: dict[str, bytes]
) -> list[list[object]]:
    def stored(name: str, array: Bytes) -> str:
        file = folder.data_file(name, contents := array.tobytes())
        data[file] = contents
        return file

    rows: list[list[object]] = []
    for binding in launch.bindings:
        port, buffer = binding.port, numbers.get(binding.number, "-")
        kind = "update" if port.updates else "output" if port.writes else "input"
        rows.append([kind, port.name, binding.size_bytes, buffer])
        if port.updates:
            rows[-1].append(stored(port.name, launch.olds[port.name]))
        if binding.array is not None:
            file = stored(port.name, binding.array)
            number = launch.output_numbers[port.tensor] if port.writes else None
            rows[-1] += (
                [file] if number is None else [file, number, f"{tolerance(number.dtype):.2g}"]
            )
    names = launch.sources.call_scalars
    return rows + [["scalar", name, float(launch.scalars[name])] for name in names]


def tolerance(dtype: np.dtype[Any]) -> float:
    """How far a right result may be off, as a share of its array's largest value."""
    if dtype.kind != "f":
        return 0
    return _TOLERANCE_STEPS[8 * dtype.itemsize] * float(np.finfo(dtype).eps)
