"""The C++ that goes round generated sources, so that those compile as they are."""

import re
from pathlib import Path

from fpga_kernels.core.sources import Sources
from fpga_kernels.core.templates import render

_TEMPLATES = Path(__file__).with_name("templates")
_CHANNEL = re.compile(
    r"^\s*channel (.+?) (\w+)(?:\[(.+)\])?(?: __attribute__\(\(depth\((\d+)\)\)\))?;", re.M
)
_CONSTANT = re.compile(r"^#define \w+ \(?-?\d+\)?$", re.M)
# The kernels of an unrolled map come from a macro, which takes the index and the arguments.
_UNROLLED = re.compile(r"^\s*_DACE_FPGA_KERNEL_(\w+)\((\d+)(,.*)?\)$", re.M)
_KERNEL = re.compile(r"(\(\(autorun\)\)\s*)?__kernel void (\w+)\(.*?\) \{(.*?)^\}", re.M | re.S)
# DaCe cuts a kernel's name short, but not that of the element's function, which the kernel calls.
_ELEMENT_CALL = re.compile(r"(\w+)_\d+_\d+_\d+\(")


def worker_glue(sources: Sources) -> str:
    """The C++ that joins host code, real or emulated, to runtime/worker.h."""
    return render(
        _TEMPLATES / "glue.cpp.j2",
        name=sources.signature.name,
        ports=sources.signature.ports,
        scalars=sources.call_scalars,
        init_arguments=sources.init_arguments,
        call_arguments=sources.call_arguments,
        is_whole=sources.is_whole,
    )


def intel_wrapper(sources: Sources) -> str:
    """A C++ file that includes accelerator.cl."""
    kernels = [
        (name, _element(name, "" if sources.is_whole else body), bool(autorun))
        for autorun, name, body in _KERNEL.findall(sources.kernel)
    ]
    unrolled = _UNROLLED.findall(sources.kernel)
    kernels += [(f"{name}_{at}", f"{name}[{at}]", not taken) for name, at, taken in unrolled]
    return render(
        _TEMPLATES / "intel.cpp.j2",
        constants=_CONSTANT.findall(sources.kernel) if sources.is_whole else (),
        channels=_CHANNEL.findall(sources.kernel),
        kernels=kernels,
        is_whole=sources.is_whole,
    )


def _element(kernel: str, body: str) -> str:
    call = _ELEMENT_CALL.search(body)
    return call[1] if call else re.sub(r"^mod_\d+_", "", kernel)
