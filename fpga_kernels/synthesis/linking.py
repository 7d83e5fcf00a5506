"""Put a design's placement in the linker's terms, for the launches that it is exported with."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf

from fpga_kernels.core.errors import FitError, InputError
from fpga_kernels.core.sources import Sources
from fpga_kernels.core.templates import render
from fpga_kernels.planning import placement
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.plan import Design
from fpga_kernels.synthesis import TEMPLATES
from fpga_kernels.synthesis.inference import Inference
from fpga_kernels.synthesis.launches import RecordedLaunch

_AXI_ARGUMENT = re.compile(r"INTERFACE m_axi port=((\w+)_device(?:_\d+)?) ")
_BUNDLE = re.compile(r"INTERFACE m_axi port=(\w+) offset=slave bundle=(\w+)")
_CONNECTION = re.compile(r"sp=(\w+)_1\.m_axi_(\w+):(\w+)\[(\d+)\]")
_ALLOCATION = re.compile(r"(\w+) = .*\.MakeBuffer<.*StorageType::(\w+), (-?\d+),")


@dataclass(frozen=True)
class Links:
    """Those of one engine."""

    memories: Mapping[str, str]
    """Where each array is, such as DDR[0], HBM[2:3] or HP1."""
    die: int | None


def links(
    design: Design, launches: Sequence[RecordedLaunch], inference: Inference | None, target: Target
) -> list[Links]:
    """Of each engine. A design is refused if the platform could not link it, or hold its data."""
    if launches and launches[0].sources.is_whole:
        return [Links(_host_codes_banks(launches[0].sources, target), None)]
    program, device, engines = design.program, target.device, design.engines
    placement.require_linkable(program, device, engines)
    ranges = placement.bank_ranges(
        program, target, _held_bytes(launches, inference), design.bank_span, engines
    )
    sharing = _sharing(launches, inference)
    for names in sharing:
        if len({ranges[name] for name in names}) > 1:
            raise InputError(
                f"{' and '.join(sorted(names))} share a buffer, and lie in different banks; "
                "give them the same bank"
            )
    found = []
    for engine in range(engines):
        first = placement.first_bank(engine, engines, target)
        memories = {name: f"{target.memory}[{_numbers(at, first)}]" for name, at in ranges.items()}
        memories |= placement.named_ports(program, device, sharing)
        found.append(Links(memories, engine if engines > 1 else placement.die_of(program, device)))
    return found


def config(sources: Sources, linked: Sequence[Links], target: Target) -> str:
    """link.cfg, for `v++ --link`."""
    device = target.device
    # A device file with one memory may be for a platform that has its own names for it.
    is_named = device.banks > 1 or device.port_names
    if sources.is_whole:
        connections = _connections(sources, target) if is_named else []
        return "".join(["[connectivity]\n", *(f"sp={port}:{at}\n" for port, at in connections)])
    arguments = _AXI_ARGUMENT.findall(sources.kernel) if is_named else []
    names = [f"cu{engine}" for engine in range(len(linked))] if len(linked) > 1 else ["cu"]
    units = [
        (unit, each.die, [(argument, each.memories[name]) for argument, name in arguments])
        for unit, each in zip(names, linked, strict=True)
    ]
    values = {"kernel": sources.kernel_name, "units": units, "has_dies": len(device.dies) > 1}
    return render(TEMPLATES / "link.cfg.j2", **values)


def _host_codes_banks(sources: Sources, target: Target) -> dict[str, str]:
    """Where each buffer is that a whole SDFG's host code makes."""
    found = _ALLOCATION.findall(sources.host)
    return {name: _memory(name, kind, int(bank), target) for name, kind, bank in found}


def _connections(sources: Sources, target: Target) -> list[tuple[str, str]]:
    """Each argument of a whole SDFG's kernels, and its memory. DaCe's link.cfg names bundles."""
    banks = {(name, port): rest for name, port, *rest in _CONNECTION.findall(sources.link_config)}
    connections = []
    for kernel in sources.kernels:
        for argument, bundle in _BUNDLE.findall(kernel.text):
            kind, bank = banks.get((kernel.name, bundle), ("", -1))
            at = _memory(argument, kind, int(bank), target)
            connections.append((f"{kernel.name}_1.{argument}", at))
    device, counts = target.device, Counter(at for _, at in connections)
    if counts.total() > (device.most_ports or inf) or max(counts.values(), default=0) > (
        device.bank_ports or inf
    ):
        raise FitError(
            f"{sources.signature.name} has {counts.total()} ports, which {device.name} cannot "
            "link; use fewer arrays, spread them over the banks, or give --dataflow"
        )
    return connections


def _memory(name: str, kind: str, bank: int, target: Target) -> str:
    """A bank of -1 means any."""
    device = target.device
    if bank >= 0 and (kind != target.memory or bank >= device.banks):
        raise FitError(
            f"{name} is in {kind}[{bank}], and {device.name} has {target.memory}[0] to "
            f"{target.memory}[{device.banks - 1}]; change its location, or the device"
        )
    return device.port_names[0] if device.port_names else f"{target.memory}[{max(0, bank)}]"


def _numbers(banks: range, first: int) -> str:
    return ":".join(map(str, dict.fromkeys([first + banks[0], first + banks[-1]])))


def _held_bytes(launches: Sequence[RecordedLaunch], inference: Inference | None) -> Counter[int]:
    """The most that each bank holds in any launch, beside a model's resident buffers."""
    most: Counter[int] = Counter()
    for launch in launches:
        held: Counter[int] = Counter()
        for binding in launch.bindings:
            held[binding.port.bank] += binding.size_bytes
        most |= held
    for buffer in inference.buffers if inference else ():
        most[buffer.bank] += buffer.size_bytes
    return most


def _sharing(launches: Sequence[RecordedLaunch], inference: Inference | None) -> list[set[str]]:
    """The arrays that use each device buffer."""
    users: dict[object, set[str]] = defaultdict(set)
    for launch in launches:
        for name, number in launch.buffers.items():
            users[number].add(name)
    if inference:
        for call in inference.calls.values():
            for port, buffer in zip(inference.sources.signature.ports, call.buffers, strict=True):
                users[buffer].add(port.name)
    return list(users.values())
