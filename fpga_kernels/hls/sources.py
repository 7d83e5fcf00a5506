"""Have DaCe turn an SDFG of our subset into one vendor's kernel and host code."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import dace

from fpga_kernels.core.errors import SubsetError
from fpga_kernels.core.signature import Signature
from fpga_kernels.core.sources import Sources
from fpga_kernels.dataflow import subset
from fpga_kernels.dataflow.program import Program
from fpga_kernels.hls import backend, host, opencl, pragmas, strength
from fpga_kernels.hls.masters import Masters


def generate(sdfg: dace.SDFG, vendor: str) -> Sources:
    """Check an SDFG and generate its code. The SDFG is left as it is."""
    with backend.generating(vendor):
        program = subset.read(sdfg)
        masters = Masters(program) if vendor == "xilinx" else None
        reduced = strength.Reduced(masters.program if masters else program)
        with pragmas.true_dependences(reduced.originals):
            objects = backend.code_objects(reduced.expanded())
    sources = _collect(objects, program.signature, vendor)
    kernel = _with_lasting_buffers(reduced.with_int_counters(sources.kernel), program, vendor)
    sources = replace(sources, kernel=masters.completed(kernel) if masters else kernel)
    if vendor == "intel" and opencl.is_check_wanted():
        opencl.check(sources.kernel)
    return sources


def _with_lasting_buffers(kernel: str, program: Program, vendor: str) -> str:
    """A static array keeps its contents between a Vitis kernel's runs."""
    for name in {each.name for pe in program.elements for each in pe.buffers if each.lasts}:
        if vendor == "intel":
            raise SubsetError(f"{name} must last between launches, which takes Xilinx source")
        kernel = re.sub(rf"^( +)(\S[^\n=]* {name}\[\d+\];)$", r"\1static \2", kernel, flags=re.M)
    return kernel


def _collect(objects: list[Any], signature: Signature, vendor: str) -> Sources:
    by_role = {code.title: code.clean_code for code in objects}
    by_role.update({code.target_type: code.clean_code for code in objects})
    kernels = [code for code in objects if code.target_type == "device" and code.language != "cfg"]
    if len(kernels) != 1:
        raise SubsetError(f"{signature.name} has {len(kernels)} device sources; it must have one")
    kernel = kernels[0].clean_code
    header = by_role["CallHeader"]
    return Sources(
        vendor=vendor,
        signature=signature,
        kernel_name=kernels[0].name,
        kernel=_with_bounds(kernel) if vendor == "intel" else kernel,
        host=host.join(by_role["host"], by_role["Frame"]),
        link_config="".join(code.clean_code for code in objects if code.language == "cfg"),
        init_arguments=host.arguments(header, f"__dace_init_{signature.name}"),
        call_arguments=host.arguments(header, f"__program_{signature.name}")[1:],
    )


def _with_bounds(kernel: str) -> str:
    """Put our Min and Max after the first line's #include. Intel's back end drops global code."""
    include, _, rest = kernel.lstrip().partition("\n")
    return "\n".join([include, Path(__file__).with_name("intel_bounds.h").read_text(), rest])
