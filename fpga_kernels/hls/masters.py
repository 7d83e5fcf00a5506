"""Give a Xilinx kernel AXI masters that keep their requests ahead, as our RTL's do.

Vitis infers a burst for one run of words. It does not flatten a nest whose inner bounds are known
only at run time, so each further run would wait out the memory's whole latency. An array with
several runs therefore gets two elements. One walks its loops, and the other is from masters.h:

    walk_x ─▶ x_runs ─▶ read_x ─▶ x_words
"""

from __future__ import annotations

import re
from dataclasses import replace
from importlib.resources import files
from typing import NamedTuple

from fpga_kernels.core.expressions import Max, substituted, symbol
from fpga_kernels.core.numbers import INT32
from fpga_kernels.dataflow import element, memory
from fpga_kernels.dataflow.node import DEVICE_SUFFIX
from fpga_kernels.dataflow.program import (
    STREAM_WORDS,
    Access,
    Body,
    Element,
    Loop,
    Nest,
    Offchip,
    Program,
    Range,
    Stream,
    Walk,
)
from fpga_kernels.dataflow.values import concat, index
from fpga_kernels.planning.ram import ADAPTER_BURSTS, adapter_burst_words

_RUN = INT32[2]
_RUN_FIFO_WORDS = 16


class _Driver(NamedTuple):
    """The element that moves an array's words to or from a stream, by the runs in another."""

    name: str
    array: Offchip
    runs: Stream
    words: Stream


class Masters:
    """A Program with those elements, and what completes its source."""

    def __init__(self, program: Program) -> None:
        self._original, self._drivers = program, list[_Driver]()
        elements = tuple(new for old in program.elements for new in self._divided(old))
        self.program = replace(program, elements=elements)

    def completed(self, kernel: str) -> str:
        """The source that DaCe made of `program`, with the drivers' code in place of theirs."""
        for driver in self._drivers:
            kernel = _driven(kernel, driver)
        for first, *others in self._original.masters:
            found = re.search(_interface(first) + r"(\w+)", kernel)
            assert found
            for other in others:
                kernel = re.sub(rf"({_interface(other)})\w+", rf"\g<1>{found[1]}", kernel)
        if not self._drivers:
            return kernel
        includes, gap, rest = kernel.partition("\n\n")
        return includes + gap + files(__package__).joinpath("masters.h").read_text() + gap + rest

    def _divided(self, old: Element) -> list[Element]:
        """The element, after the walkers and readers that it needs and before its writers."""
        walks = {array: walk for array, walk in old.walks.items() if not walk.is_one_run}
        passed, drivers = _passed_stream(old), []
        for array in walks:
            name = (
                old.name if passed else f"{'write' if array.writes else 'read'}_{array.name}_runs"
            )
            runs = Stream(f"{array.name}_runs", _RUN, _RUN_FIFO_WORDS)
            words = passed or Stream(f"{array.name}_moved", array.word, STREAM_WORDS)
            drivers.append(_Driver(name, array, runs, words))
        self._drivers += drivers
        streams = {driver.array: driver.words for driver in drivers}
        return [
            *(_walker(driver, walks[driver.array]) for driver in drivers),
            *(_placeholder(driver) for driver in drivers if not driver.array.writes),
            *([] if drivers and passed else [replace(old, body=_on_streams(old.body, streams))]),
            *(_placeholder(driver) for driver in drivers if driver.array.writes),
        ]


def _passed_stream(mover: Element) -> Stream | None:
    """The stream of an element that only copies between it and an array."""
    nest, *others = mover.nests()
    path, streams = nest.datapath, [a.data for a in nest.accesses if isinstance(a.data, Stream)]
    if others or nest.has_state or not len(streams) == len(nest.reads) == len(nest.writes) == 1:
        return None
    (word,), (output,) = path.inputs.values(), path.outputs.values()
    return streams[0] if output.value is word and not word.args and output.guard is None else None


def _never_negative(span: Range) -> Range:
    """A plain loop may end before it starts, and a flat one multiplies its extents."""
    return replace(span, stop=span.start + Max(0, span.extent))


def _on_streams(body: Body, streams: dict[Offchip, Stream]) -> Body:
    def changed(nest: Nest) -> Nest:
        if not any(access.data in streams for access in nest.accesses):
            return nest
        reads, writes = (
            {
                name: Access(streams[a.data], ()) if isinstance(a.data, Offchip) else a
                for name, a in side.items()
            }
            for side in (nest.reads, nest.writes)
        )
        ranges = tuple(map(_never_negative, nest.ranges))
        return replace(nest, ranges=ranges, reads=reads, writes=writes)

    return tuple(
        replace(each, body=_on_streams(each.body, streams))
        if isinstance(each, Loop)
        else changed(each)
        for each in body
    )


def _walker(driver: _Driver, walk: Walk) -> Element:
    pe = element.Element(f"walk_{driver.array.name}")
    runs, (*outer, inner) = memory.Stream(_RUN, [driver.runs], pe.open_nest), walk.nest.ranges
    loops = {span.name: (span.start, span.stop) for span in walk.loops}
    extents = {span.name: (span.start, span.stop) for span in map(_never_negative, outer)}
    with pe.loop(**loops), pe.nest("walk", **extents or {"once": (0, 1)}):
        first = index(substituted(walk.address, {symbol(inner.name): inner.start}))
        runs.push(concat([first, index(inner.extent)]), index(inner.extent) > 0)
    with pe.nest("end", once=1):
        runs.push(0)
    return Element(pe.name, tuple(pe.body))


def _placeholder(driver: _Driver) -> Element:
    """An element with the driver's connections, for DaCe to declare and call."""
    pe, word = element.Element(driver.name), driver.array.word
    array = memory.Array(word, [driver.array], pe.open_nest)
    words = memory.Stream(word, [driver.words], pe.open_nest)
    with pe.nest("drive", once=1):
        memory.Stream(_RUN, [driver.runs], pe.open_nest).pop()
        if driver.array.writes:
            array[0] = words.pop()
        else:
            words.push(array[0])
    return Element(pe.name, tuple(pe.body))


def _interface(array: Offchip) -> str:
    """A pattern for its pragma, up to the name of the bundle."""
    return rf"INTERFACE m_axi port={array.name}{DEVICE_SUFFIX}(?:_\d+)? offset=slave bundle="


def _driven(kernel: str, driver: _Driver) -> str:
    array, way = driver.array.name + DEVICE_SUFFIX, "write" if driver.array.writes else "read"
    longest = adapter_burst_words(driver.array)
    call = f"fk_{way}_runs<{longest}>({array}, {driver.runs.name}, {driver.words.name});"
    options = f" max_{way}_burst_length={longest} num_{way}_outstanding={ADAPTER_BURSTS}"
    functions = rf"^void {driver.name}(?:_\d+){{3}}\(.*?^(void module_{driver.name}_[^\n]*\n).*?^}}"
    for pattern, replacement in [
        (functions, rf"\1    {call}\n}}"),
        (rf"(dace::vec<[^>]*>|[\w:]+(?: \w+)?) \*({array}(?:_\d+)?)\b", r"hls::burst_maxi<\1> \2"),
        (_interface(driver.array) + r"\w+", rf"\g<0>{options}"),
    ]:
        kernel, count = re.subn(pattern, replacement, kernel, flags=re.MULTILINE | re.DOTALL)
        assert count, pattern
    return kernel
