"""Read off a Program what it takes of a chip, in the flow that will build it."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass
from functools import cache, lru_cache
from importlib.resources import files
from math import ceil
from typing import Any

from fpga_kernels.dataflow import graph, operators
from fpga_kernels.dataflow.program import Program
from fpga_kernels.dataflow.values import Value
from fpga_kernels.planning.device import Device, Family
from fpga_kernels.planning.logic import parts_of
from fpga_kernels.planning.ram import built_memories, in_uram, ram_blocks, urams

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FLOWS = {"xilinx": "Vitis", "intel": "aoc", "ecp5": "Yosys"}
"""The tool that builds for each family."""


@dataclass(frozen=True)
class Resources:
    """What a kernel takes, without the shell or the board's system around it."""

    onchip_bytes: int
    dsps: int
    ram_blocks: int
    luts: int = 0
    """LUTs, or ALMs on an Intel part."""
    urams: int = 0
    ports: int = 0
    """AXI masters."""

    def __mul__(self, copies: int) -> "Resources":
        return Resources(*(copies * count for count in astuple(self)))


@lru_cache(maxsize=256)
def of(program: Program, device: Device) -> Resources:
    """What a program takes on a device: from Vitis, from aoc, or as our RTL on an ECP5."""
    parts = parts_of(program, is_rtl=device.family == "ecp5")
    memories = built_memories(program, device)
    deep = [each for each in memories if in_uram(each, device)]
    return Resources(
        onchip_bytes=program.onchip_bytes,
        dsps=ceil(_integer_dsps(program, device.family) + priced(parts, device.family, "dsps")),
        ram_blocks=sum(ram_blocks(each, device) for each in memories if each not in deep),
        luts=ceil(priced(parts, device.family, "luts")),
        urams=sum(map(urams, deep)),
        ports=len(program.masters),
    )


def of_all(programs: Iterable[Program], device: Device) -> Resources:
    return largest(of(program, device) for program in programs)


def largest(needs: Iterable[Resources]) -> Resources:
    """The most that any one of several designs takes, since they run one after another."""
    return Resources(*map(max, zip(*map(astuple, needs), strict=True)))


def lut_name(device: Device) -> str:
    return "ALMs" if device.family == "intel" else "LUTs"


def rtl_blocks(program: Program, device: Device) -> tuple[int, int]:
    """The DSP and RAM blocks of our own RTL on any family, which is what Yosys counts."""
    blocks = sum(ram_blocks(memory, device) for memory in program.memories)
    return ceil(_rtl_dsps(_operations(program), device.family)), blocks


def datapath_dsps(program: Program, device: Device) -> int:
    """The DSP blocks that would remain if all sizes were constants."""
    parts = parts_of(program, is_rtl=device.family == "ecp5")
    of_sizes = priced({"size multiplier": parts["size multiplier"]}, device.family, "dsps")
    return of(program, device).dsps - ceil(of_sizes)


def products(program: Program) -> int:
    """The most products that a program can make in a cycle."""
    return products_in(_operations(program))


def products_in(nodes: Iterable[Value]) -> int:
    each = {"mul": 1, "product": 1, "pair": 2}
    return sum(node.lanes * each.get(node.op, 0) for node in nodes)


def priced(parts: Mapping[str, int], family: Family, resource: str) -> float:
    """The "luts" or the "dsps" that so many of each kind of logic take."""
    table = prices()[family]
    # Where a flow fuses no sum with a product, it has no entry for that.
    entries = (table.get(kind) or table[kind.removesuffix(" after mul")] for kind in parts)
    return sum(n * entry.get(resource, 0) for n, entry in zip(parts.values(), entries, strict=True))


@cache
def prices() -> dict[str, dict[str, dict[str, Any]]]:
    """The entries of prices.toml, by family and kind of logic."""
    text = files("fpga_kernels.planning").joinpath("prices.toml").read_text(encoding="utf-8")
    return tomllib.loads(text)


def _operations(program: Program) -> list[Value]:
    nests = (nest for element in program.elements for nest in element.nests())
    return [node for nest in nests for node in graph.iteration(nest)]


def _integer_dsps(program: Program, family: Family) -> float:
    """The multipliers that prices.toml leaves out. Only our RTL gives two products to one."""
    nodes = _operations(program)
    if family == "ecp5":
        return _rtl_dsps(nodes, family)
    integers = [n for n in nodes if n.op in ("mul", "product") and not n.number.is_float]
    pairs = [n for n in nodes if n.op == "pair"]
    if family == "xilinx":
        return sum(map(_dsp48s, integers + pairs))
    unpaired = (
        n.lanes // 2 for n in integers if operators.multipliers(n) and operators.is_paired(n)
    )
    return _rtl_dsps(integers + pairs, family) + sum(unpaired) * _share_of_dsp(family, 1, 1)


def _dsp48s(node: Value) -> int:
    """Of a product under Vitis, which cuts its operands to the 25 by 18 bits of any DSP48."""
    count = len(operators.multipliers(node))
    if not count or node.op == "pair" or operators.is_paired(node):
        return count
    a, b = (each.number.bits - each.number.is_signed for each in operators.factors(node))
    cuts = min(ceil(wide / 24) * ceil(narrow / 17) for wide, narrow in [(a, b), (b, a)])
    return min(count, node.lanes * cuts)


def _rtl_dsps(nodes: Iterable[Value], family: Family) -> float:
    return sum(_share_of_dsp(family, *pair) for n in nodes for pair in operators.multipliers(n))


def _share_of_dsp(family: Family, a_bits: int, b_bits: int) -> float:
    if family == "xilinx":  # 27 by 18 bits, signed.
        return 1 if min(a_bits, b_bits) <= 18 else 2
    # These multiply unsigned operands too, which need no sign bit.
    pieces = max(1, ceil((max(a_bits, b_bits) - 1) / operators.MULTIPLIER_BITS))
    return pieces / 2 if family == "intel" else pieces  # An Intel block is two of 18 by 18.
