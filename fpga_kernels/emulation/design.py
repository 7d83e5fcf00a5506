"""Lower an SDFG to RTL once, and cache that with all that a launch needs to know of it."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from fpga_kernels.core import progress, records
from fpga_kernels.core.signature import Signature
from fpga_kernels.emulation import cache

if TYPE_CHECKING:
    from dace import SDFG


@dataclass(frozen=True)
class Part:
    """A module of the top level that can be simulated on its own; see rtl/parts.py."""

    module: str
    cells: list[str]
    inputs: list[str]
    outputs: list[str]


@dataclass(frozen=True)
class Netlist:
    """A kernel's RTL, with the pins and probes that `rtl.core.Core` describes."""

    top: str
    rtlil: str
    signature: Signature
    pin_bits: dict[str, int]
    elements: list[str]
    buffers: list[str]
    depth_words: dict[str, int]
    """The depth of every stream, and of every port's FIFO."""
    parts: list[Part]

    @property
    def build_id(self) -> str:
        return cache.digest([self.rtlil])[:16]


def netlist_of(
    key: str, make_sdfg: Callable[[], "SDFG"], *, probes: bool, memory_bytes: int | None = None
) -> Netlist:
    """The core that `key` names or, given the size of its memory, a board's system around it."""

    def build(folder: Path) -> None:
        sdfg = make_sdfg()
        with progress.step("Generating the RTL"):
            (folder / "rtl.json").write_text(records.to_json(_lower(sdfg, probes, memory_bytes)))

    parts = [cache.generator_digest(), metadata.version("amaranth"), key]
    folder = cache.entry("rtl", [*parts, repr((probes, memory_bytes))], build)
    return records.from_json(Netlist, (folder / "rtl.json").read_text())


def _lower(sdfg: "SDFG", probes: bool, memory_bytes: int | None) -> Netlist:
    from fpga_kernels.dataflow import subset
    from fpga_kernels.rtl import netlist
    from fpga_kernels.rtl.board.system import System
    from fpga_kernels.rtl.core import Core

    core = Core(subset.read(sdfg), probes=probes)
    component = System(core, memory_bytes) if memory_bytes else core
    top = "core" if probes or memory_bytes else sdfg.name  # The simulators know it as "core".
    return Netlist(
        top,
        netlist.rtlil(component, top),
        core.program.signature,
        pin_bits={"rst": 1} | {name: len(pin) for name, pin in netlist.pins(component).items()},
        elements=[element.name for element in core.program.elements],
        buffers=[buffer.name for buffer in core.buffers],
        depth_words={queue.name: queue.depth_words for queue in core.queues},
        parts=[
            Part(p.module, p.cells, p.inputs, p.outputs) for p in core.parts if not memory_bytes
        ],
    )
