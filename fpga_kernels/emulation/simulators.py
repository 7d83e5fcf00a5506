"""Compile a design and the harness into a simulator, with Verilator or with CXXRTL."""

import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache as once
from functools import partial
from pathlib import Path
from typing import Literal

from fpga_kernels.core import progress
from fpga_kernels.core.errors import MissingToolError
from fpga_kernels.core.templates import render
from fpga_kernels.emulation import cache, toolchain
from fpga_kernels.emulation.design import Netlist
from fpga_kernels.rtl import yosys

Choice = Literal["auto", "cxxrtl", "verilator"]

HARNESS = Path(__file__).with_name("harness")
_FLAGS = ("-std=c++17", "-w", "-pthread", f"-I{HARNESS}")
_VERILATOR_OPTIONS = (
    *("--cc", "core.v", "--Mdir", ".", "-O3", "--noassert"),
    *("--x-assign", "fast", "--x-initial", "fast", "-Wno-fatal", "-Wno-lint", "-Wno-style"),
    # Compilers take more than linear time over one long function.
    *("--output-split-cfuncs", "1000", "--output-split", "0"),
)


@dataclass(frozen=True)
class _Simulator:
    """How RTL becomes C++: by Yosys's `passes`, and then by `command` if there is one."""

    name: str
    passes: tuple[str, ...]
    flags: tuple[str, ...]
    command: tuple[str, ...] = ()
    identity: str = ""
    library_sources: tuple[Path, ...] = ()


def _find(choice: Choice) -> _Simulator:
    if choice != "cxxrtl" and (program := shutil.which("verilator")):
        return _verilator(program)
    if choice == "verilator":
        raise MissingToolError("verilator is not on PATH; install it, or simulate with cxxrtl")
    headers = yosys.package_folder() / "share/include/backends/cxxrtl/runtime"
    # An idle stage may address beyond a memory's end, which is harmless.
    return _Simulator("cxxrtl", yosys.TO_CXXRTL, (f"-I{headers}", "-DNDEBUG", "-DCXXRTL_NDEBUG"))


@once
def _verilator(program: str) -> _Simulator:
    root = toolchain.run([program, "--getenv", "VERILATOR_ROOT"]).strip().splitlines()[-1]
    headers = Path(root) / "include"
    sources = (headers / "verilated.cpp", headers / "verilated_threads.cpp")
    return _Simulator(
        "verilator",
        yosys.TO_VERILOG,
        flags=(f"-I{headers}", f"-I{headers / 'vltstd'}", "-faligned-new"),
        command=(program, *_VERILATOR_OPTIONS),
        identity=(headers / "verilated_config.h").read_text(),
        library_sources=tuple(filter(Path.exists, sources)),
    )


def compiled(design: Netlist, choice: Choice, main: Path = HARNESS / "main.cpp") -> Path:
    """The simulator's executable, from the cache if it is there. `main` drives its pins."""
    simulator, compiler = _find(choice), toolchain.find_compiler()
    tools = [simulator.name, simulator.identity, compiler.identity, cache.folder_digest(HARNESS)]
    tools += [Path(__file__).read_text(), main.read_text()]
    # CXXRTL's code must match the headers of the packaged Yosys.
    native = yosys.find_native() if simulator.command else None

    def compile_file(source: Path, level: str, folder: Path) -> None:
        command = [*compiler.command, *_FLAGS, *simulator.flags, level, "-c", str(source)]
        toolchain.run(command, cwd=folder, doing="compiling the simulator")

    def build_library(folder: Path) -> None:
        with ThreadPoolExecutor() as pool:
            jobs = [pool.submit(compile_file, main, "-O2", folder)]
            jobs += [pool.submit(compile_file, s, "-O0", folder) for s in simulator.library_sources]
            for job in jobs:
                job.result()

    parts = design.parts if simulator.command else []
    adapter = HARNESS / f"{simulator.name}.cpp.j2"

    def write_model(work: Path, top: str) -> None:
        if simulator.command:
            toolchain.run(
                [*simulator.command, "--top-module", top], cwd=work, doing="reading the RTL"
            )
        # One file includes all of a model's code, so that headers are parsed once.
        sources = sorted(
            path.name for path in [*work.glob(f"V{top}.cpp"), *work.glob(f"V{top}__*.cpp")]
        )
        pins = design.pin_bits if top == "core" else {}
        (work / f"{top}_model.cpp").write_text(
            render(adapter, pins=pins, sources=sources, parts=parts)
        )

    def build(folder: Path) -> None:
        title = f"Compiling the simulator ({simulator.name})"
        with progress.step(title) as update, tempfile.TemporaryDirectory(dir=folder) as scratch:
            work, tops = Path(scratch), ["core", *(part.module for part in parts)]
            update(native.path if native else yosys.FIRST_RUN)
            *tidying, writing = simulator.passes
            cuts = [f"expose -evert -sep _ core/t:{part.module}" for part in parts]
            script = ["read_rtlil core.il", *tidying, *cuts, writing]
            yosys.run(script, work, {"core.il": design.rtlil}, native)
            update("C++")
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                library = pool.submit(cache.entry, "harness", tools, build_library)
                list(pool.map(partial(write_model, work), tops))
                # On generated code, -O1 takes twice as long as this, to gain a sixth in speed.
                files = [work / f"{top}_model.cpp" for top in tops]
                list(pool.map(lambda file: compile_file(file, "-Og", work), files))
            objects = [*sorted(work.glob("*.o")), *sorted(library.result().glob("*.o"))]
            link: list[str | Path] = [*compiler.command, "-pthread", *objects]
            toolchain.run([*link, "-o", folder / "simulator"], doing="linking the simulator")

    key = [*tools, yosys.identity(native), *simulator.passes, design.rtlil]
    return cache.entry("simulator", key, build) / "simulator"
