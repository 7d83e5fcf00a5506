"""Stand-ins for the vendors' tools and runtimes, and a way to run make with nothing else."""

import os
import re
import shutil
import subprocess
from dataclasses import replace
from functools import cache as memoize
from pathlib import Path

import pytest

import fpga_kernels as fk
from fpga_kernels.emulation import cache, program, software, toolchain
from fpga_kernels.runtime import sdfgs

HERE = Path(__file__).parent
TOOLS = {
    "2022.1": ("v++", "vitis_hls", "emconfigutil"),
    "2025.1": ("v++", "vitis-run", "emconfigutil"),
    "21.4.0": ("aoc", "aocl"),
}
# What a machine with a compiler has, which leaves out Python and any real vendor tool.
_BASICS = "make sh g++ as ld awk sed cat cmp cp mv rm mkdir tail seq env"
_XILINX_HELPERS = """
#include "emulation/arguments.h"
#include "hls_burst_maxi.h"
template <typename T> struct Passed { using Type = T; };
template <typename T> struct Passed<hls::burst_maxi<T>> { using Type = T *; };
"""
_XILINX_ENTRY = """
template <typename... Ts> auto pointers_for_TOP(void (*)(Ts...)) {
  return +[](typename Passed<Ts>::Type... values) { TOP(values...); };
}
static const emulation::Entry entry_TOP("TOP", "TOP", false, [](auto *values, auto count) {
  emulation::call(pointers_for_TOP(TOP), values, count);
});
"""

needs_opencl_headers = pytest.mark.skipif(
    not (Path("/usr/include/CL/cl.h").exists() and Path("/usr/include/xrt").exists()),
    reason="needs Debian's opencl-headers and libxrt-dev",
)


def small_gemv(vendor, device=None):
    """The tests share this design, and so its builds."""
    return fk.plan_gemv(fk.Gemv(40, 37, fk.FLOAT32), fk.target(device, vendor), banks=2)


def machine(folder, version=None):
    """The environment of a machine with that release of a vendor's tools, or with none."""
    tools = folder / f"bin-{version}"
    tools.mkdir(parents=True)
    for name in _BASICS.split():
        (tools / name).symlink_to(shutil.which(name))
    for name in TOOLS.get(version, ()):
        (tools / name).symlink_to(HERE / "stand_in_tool.sh")
    return {
        "PATH": str(tools),
        "STAND_IN_VERSION": str(version),
        "STAND_IN_CALLS": str(folder / "calls.txt"),
        "STAND_IN_LOG": str(folder / "opencl.txt"),
        "CXXFLAGS": "-O0",
    }


def use(monkeypatch, env):
    """Put the stand-ins in this process's way, ahead of any real tool."""
    for name, value in (env | {"PATH": env["PATH"] + os.pathsep + os.environ["PATH"]}).items():
        monkeypatch.setenv(name, value)
    # The compiler's path is in the key of each build.
    Path(env["PATH"], "g++").unlink()


def lines(path):
    """The lines of a stand-in's log since the last call."""
    path = Path(path)
    text = path.read_text() if path.exists() else ""
    path.unlink(missing_ok=True)
    return text.splitlines()


def make(project, env, *words):
    return subprocess.run(
        ["make", *words], cwd=project, env=env, capture_output=True, text=True, check=False
    )


@memoize
def runtime(vendor, design=None):
    """The variables that link a host with an OpenCL runtime whose card holds a design."""
    design = design or small_gemv(vendor).designs[0]
    sources = software.sources(*sdfgs.source_of(design), vendor)
    # Each compute unit has its own memory, and the host drives each from its own thread.
    own = re.sub(r"static (?=.* kept\d\[)", "static thread_local ", sources.kernel)
    sources = replace(sources, kernel=own)
    unit = program.translation_units(sources)["kernel.cpp"]
    if vendor == "xilinx":
        unit += "".join(
            kernel.text[kernel.text.index("\nvoid ") :] for kernel in sources.other_kernels
        )
        unit += _XILINX_HELPERS + "".join(
            _XILINX_ENTRY.replace("TOP", each.name) for each in sources.kernels
        )
    stand_in = HERE / "stand_in_opencl.cpp"

    def fill(folder):
        sources.save(folder)
        (folder / "card.cpp").write_text(unit)
        flags = [*program.LANGUAGE_FLAGS, program.VENDOR_FLAGS[vendor], f"-I{program.INCLUDE}"]
        if sources.is_whole:
            flags = [*program.Recipe(None, (), ()).for_whole_sdfgs().flags, *flags]
        units = ["card.cpp", stand_in, program.RUNTIME / "runtime.cpp"]
        toolchain.run(["g++", *flags, "-shared", "-fPIC", *units, "-o", "card.so"], cwd=folder)

    key = [unit, sources.kernel, stand_in.read_text(), cache.generator_digest()]
    library = os.fspath(cache.entry("stand-in", key, fill) / "card.so")
    if vendor == "intel":
        return {"STAND_IN_LIBRARY": library}
    return {"OPENCL_CFLAGS": "-I/usr/include/xrt", "OPENCL_LIBS": library}
