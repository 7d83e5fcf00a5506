"""Compile generated sources, the stand-in headers and the runtime into a worker program."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from fpga_kernels.core.files import write_all
from fpga_kernels.core.progress import step
from fpga_kernels.core.sources import Sources
from fpga_kernels.emulation import cache, glue, toolchain

INCLUDE = Path(__file__).with_name("include")
RUNTIME = Path(__file__).with_name("runtime")

# These give generated code the meaning that it has in hardware, on any CPU.
LANGUAGE_FLAGS = ("-std=c++17", "-ffp-contract=off", "-fsigned-char", "-fwrapv", "-w")
VENDOR_FLAGS = {"xilinx": "-DDACE_XILINX", "intel": "-DDACE_INTELFPGA"}
# OpenCL C converts pointers freely, and hlslib reads a word's bytes through any type.
WHOLE_FLAGS = ("-fpermissive", "-fno-strict-aliasing")
SANITIZER_FLAGS = ("-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
# DaCe's host code never frees its context.
ENVIRONMENT = {"ASAN_OPTIONS": "detect_leaks=0"}

_RUNTIME_UNITS = ("runtime.cpp", "worker.cpp")


@dataclass(frozen=True)
class Recipe:
    """The compiler, the flags of every step, and the further flags of the kernel."""

    compiler: toolchain.Compiler
    flags: tuple[str, ...]
    kernel_flags: tuple[str, ...]

    @staticmethod
    def for_this_machine() -> Recipe:
        compiler = toolchain.find_compiler()
        flags = (*LANGUAGE_FLAGS, "-pthread")
        if os.environ.get("FPGA_KERNELS_SANITIZE", "") not in ("", "0"):
            return Recipe(compiler, flags + SANITIZER_FLAGS, ("-O1", *_poison_flags(compiler)))
        fast = ("-O3", *compiler.native_flags, "-fno-exceptions", "-fstack-clash-protection")
        return Recipe(compiler, flags, fast + _poison_flags(compiler))

    @property
    def key(self) -> list[str]:
        return [self.compiler.identity, *self.flags, *self.kernel_flags, _support_digest()]

    def for_whole_sdfgs(self) -> Recipe:
        """With DaCe's and hlslib's own headers, but for those that we stand in for."""
        dace, hlslib = library_folders().values()
        flags = (*self.flags, *WHOLE_FLAGS, f"-I{dace}", f"-idirafter{hlslib}")
        kept = (flag for flag in self.kernel_flags if flag != "-fno-exceptions")
        return replace(self, flags=flags, kernel_flags=(*kept, "-O2"))

    def run(self, arguments: Sequence[str | Path], folder: Path, doing: str) -> None:
        command = [*self.compiler.command, *self.flags, f"-I{INCLUDE}", f"-I{RUNTIME}", *arguments]
        toolchain.run(command, cwd=folder, doing=doing)


def library_folders() -> dict[str, Path]:
    """Where the headers of DaCe and of hlslib are."""
    spec = find_spec("dace")
    assert spec and spec.origin
    dace = Path(spec.origin).resolve().parent
    return {"dace": dace / "runtime/include", "hlslib": dace / "external/hlslib/include"}


def build(sources: Sources, recipe: Recipe) -> Path:
    """The worker program for these sources, from the cache if it is there."""

    def fill(folder: Path) -> None:
        with step(f"Compiling {sources.signature.name}"):
            _compile(sources, recipe, folder)

    key = [*recipe.key, sources.vendor, sources.build_id, sources.host]
    return cache.entry("program", key, fill) / "worker"


def translation_units(sources: Sources) -> dict[str, str]:
    """The files that emulation compiles beside the runtime, the kernel's first."""
    is_opencl = sources.vendor == "intel" and sources.kernel
    kernel = glue.intel_wrapper(sources) if is_opencl else sources.kernel
    return {"kernel.cpp": kernel, "host.cpp": sources.host, "glue.cpp": glue.worker_glue(sources)}


def _compile(sources: Sources, recipe: Recipe, folder: Path) -> None:
    write_all(folder, {**sources.files, **translation_units(sources)})
    doing = f"compiling {sources.signature.name}"
    unit = (VENDOR_FLAGS[sources.vendor], "-c")
    own = recipe.for_whole_sdfgs() if sources.is_whole else recipe
    kernels = sorted(path.name for path in folder.glob("kernel*.cpp"))
    hosts = ["-O2" if sources.is_whole else "-O0", "host.cpp", "glue.cpp"]
    with ThreadPoolExecutor(2) as pool:
        host = pool.submit(own.run, [*unit, *hosts], folder, doing)
        runtime = pool.submit(runtime_objects, recipe)
        own.run([*unit, *own.kernel_flags, *kernels], folder, doing)
        host.result()
    objects = sorted(folder.glob("*.o"))
    recipe.run([*objects, *runtime.result(), "-o", "worker"], folder, doing)
    for path in objects:
        path.unlink()


def runtime_objects(recipe: Recipe) -> list[Path]:
    def fill(folder: Path) -> None:
        units = [RUNTIME / name for name in _RUNTIME_UNITS]
        recipe.run(["-O2", "-c", *units], folder, "compiling the emulation runtime")

    folder = cache.entry("runtime", recipe.key, fill)
    return [(folder / name).with_suffix(".o") for name in _RUNTIME_UNITS]


def _poison_flags(compiler: toolchain.Compiler) -> tuple[str, ...]:
    """Have a buffer that is read before it is written give a wrong result, never a lucky zero."""
    is_able = compiler.major_version >= (8 if compiler.is_clang else 12)
    return ("-ftrivial-auto-var-init=pattern",) if is_able else ()


def _support_digest() -> str:
    """A hash of all that goes into a program from this package."""
    here = Path(__file__).parent
    folders = [cache.folder_digest(here / name) for name in ("include", "runtime", "templates")]
    return cache.digest([*folders, (here / "glue.py").read_bytes()])
