"""Turn recorded launches and models into a Vitis or aoc project that needs no Python."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fpga_kernels.core import records
from fpga_kernels.core.errors import InputError
from fpga_kernels.core.sources import Sources
from fpga_kernels.core.templates import render
from fpga_kernels.emulation import glue, program
from fpga_kernels.planning.device import Device, Target
from fpga_kernels.planning.plan import Design
from fpga_kernels.synthesis import TEMPLATES, folder, headers, inference, launches, linking, storage
from fpga_kernels.synthesis.inference import Inference
from fpga_kernels.synthesis.launches import RecordedLaunch
from fpga_kernels.synthesis.manifest import Manifest
from fpga_kernels.synthesis.settings import Settings

_MAKE = Path(__file__).with_name("make")
_MAKE_FILES = {"xilinx": ("xilinx.mk", "synth.tcl"), "intel": ("intel.mk",)}
_ZYNQ_PARTS = ("xczu", "xc7z", "xck2")


@dataclass(frozen=True)
class ExportedDesign:
    """One build of a project, in designs/`name`."""

    name: str
    design: Design
    sources: Sources
    launches: tuple[RecordedLaunch, ...]
    model: Inference | None
    links: Sequence[linking.Links]


def export(
    recorded: Sequence[RecordedLaunch],
    directory: Path,
    target: Target,
    settings: Settings | None = None,
    title: str | None = None,
    is_verified: bool = True,
    models: Sequence[Inference] = (),
) -> list[ExportedDesign]:
    """Write a project with each design that the launches and models use, and those as its test.

    The project's README says whether their result was verified against NumPy.
    """
    device, vendor = target.device, target.vendor
    if not recorded and not models:
        raise InputError("nothing ran on the FPGA, so there is nothing to export")
    if strangers := {device.family, *(each.sources.vendor for each in _uses(recorded, models))} - {
        vendor
    }:
        raise InputError(
            f"a {vendor} project cannot be for {strangers.pop()}; choose a device of that vendor"
        )
    designs, settings = _designs(recorded, models, target), in_force(settings or Settings(), device)
    is_whole = any(design.sources.is_whole for design in designs)
    whole_flags = program.WHOLE_FLAGS if is_whole else ()
    values = {
        "title": title or designs[0].name,
        "is_verified": is_verified,
        "vendor": vendor,
        "device": device,
        "designs": designs,
        "models": [design for design in designs if design.model],
        "plain": inference.plain,
        "settings": settings,
        "is_zynq": _is_zynq(settings, device),
        "is_whole": is_whole,
        "language_flags": (*program.LANGUAGE_FLAGS, program.VENDOR_FLAGS[vendor], *whole_flags),
    }
    values["model_section"] = render(TEMPLATES / "model.md.j2", **values) if models else ""
    names = ("Makefile", "README.md")
    files = {name: render(TEMPLATES / f"{name}.j2", **values).encode() for name in names}
    has_board = bool(models) and _is_zynq(settings, device)
    optional = [name for name, used in [("model.mk", models), ("run.sh", has_board)] if used]
    for name in ("common.mk", "step.sh", *_MAKE_FILES[vendor], *optional):
        files[f"make/{name}"] = (_MAKE / name).read_bytes()
    for design in designs:
        for name, data in _design_files(design, target).items():
            files[f"designs/{design.name}/{name}"] = data
        for kernel in design.sources.other_kernels:
            files[f"designs/{design.name}.{kernel.name}/kernel.cpp"] = kernel.text.encode()
    texts = [kernel.text for design in designs for kernel in design.sources.kernels]
    texts += [design.sources.host for design in designs if is_whole]
    built = [f"build/{mode}" for mode in ("csim", "host", "synth", "emulator", "hw_emu", "hw")]
    files |= headers.ours(has_model=bool(models)) | headers.third_party(texts, vendor)
    folder.write(directory, files, [*built, "build/board"] if has_board else built)
    return designs


def in_force(settings: Settings, device: Device) -> Settings:
    """The user's settings over the device's."""
    platform = settings.platform or device.platform
    if settings.rootfs and not _is_zynq(settings, device):
        raise InputError(f"{device.name} is no Zynq, and boots from no SD card; drop --rootfs")
    if device.family == "xilinx":
        part, clock_mhz = settings.part or device.part, settings.clock_mhz or device.clock_mhz
        return replace(settings, platform=platform, part=part, clock_mhz=clock_mhz)
    if settings.part:
        raise InputError("aoc takes the part from the board; set the platform, not the part")
    # aoc finds the fastest clock by itself, and only its later releases take a target.
    return replace(settings, platform=platform)


def _is_zynq(settings: Settings, device: Device) -> bool:
    part = (settings.part or device.part or "").lower()
    return bool(device.port_names) or part.startswith(_ZYNQ_PARTS)


def _uses(
    recorded: Sequence[RecordedLaunch], models: Sequence[Inference]
) -> list[RecordedLaunch | Inference]:
    return [*models, *recorded]


def _designs(
    recorded: Sequence[RecordedLaunch], models: Sequence[Inference], target: Target
) -> list[ExportedDesign]:
    built: dict[Sources, Design] = {}
    for each in _uses(recorded, models):
        if each.design.engines > getattr(built.get(each.sources), "engines", 0):
            built[each.sources] = each.design
    uses = Counter(sources.signature.name for sources in built)
    designs = []
    for sources, design in built.items():
        name = sources.signature.name
        digest = folder.checksum((sources.kernel + sources.host).encode())
        unique = name if uses[name] == 1 else f"{name}_{digest[:8]}"
        group = tuple(launch for launch in recorded if launch.sources == sources)
        model = next((each for each in models if each.sources == sources), None)
        links = linking.links(design, group, model, target)
        designs.append(ExportedDesign(unique, design, sources, group, model, links))
    return designs


def _design_files(design: ExportedDesign, target: Target) -> dict[str, bytes]:
    sources, device = design.sources, target.device
    texts = {
        sources.kernel_file: sources.kernel,
        "host.cpp": sources.host,
        "glue.cpp": glue.worker_glue(sources),
        "design.json": records.to_json(Manifest(design.name, sources.build_id, device.name)),
    }
    if sources.vendor == "intel":
        texts["csim.cpp"] = glue.intel_wrapper(sources)
    else:
        texts["link.cfg"] = linking.config(sources, design.links, target)
    if sources.vendor == "xilinx" and not sources.is_whole:
        texts[sources.kernel_file] = storage.bound(sources.kernel, design.design.program, device)
    files = {name: text.encode() for name, text in texts.items()}
    files |= launches.files(design.launches) if design.launches else {}
    return files | (inference.files(design.model) if design.model else {})
