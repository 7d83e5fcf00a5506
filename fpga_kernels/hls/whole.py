"""Generate the code of any SDFG, with the host states, copies and kernels that it has."""

import re
from typing import Any

import dace

from fpga_kernels.core.errors import SubsetError
from fpga_kernels.core.signature import Port, Scalar, Signature
from fpga_kernels.core.sources import KernelSource, Sources
from fpga_kernels.hls import backend, host, mends, opencl

_EXPORTED = "DACE_EXPORTED int __dace_init_"


def generate(sdfg: dace.SDFG, vendor: str) -> Sources:
    """The SDFG is used up. One with no FPGA state gives host code alone."""
    with backend.generating(vendor), mends.mended(vendor):
        signature, objects = _signature(sdfg), backend.code_objects(sdfg)
    texts = {code.title: code.clean_code for code in objects}
    launcher = "".join(code.clean_code for code in objects if code.target_type == "host")
    devices = [code for code in objects if code.target_type == "device" and code.language != "cfg"]
    if vendor == "intel" and devices:
        joined = "\n".join(code.clean_code for code in devices)
        kernels = [KernelSource(devices[0].name, mends.completed(joined, is_opencl=True))]
        if opencl.is_check_wanted():
            opencl.check(kernels[0].text)
    else:
        kernels = [KernelSource(c.name, mends.completed(_by_name(c.clean_code))) for c in devices]
    first, *others = kernels or [KernelSource("", "")]
    return Sources(
        vendor=vendor,
        signature=signature,
        kernel_name=first.name,
        kernel=first.text,
        host=_host(texts["Frame"], launcher),
        link_config="".join(code.clean_code for code in objects if code.language == "cfg"),
        init_arguments=host.arguments(texts["CallHeader"], f"__dace_init_{sdfg.name}"),
        call_arguments=host.arguments(texts["CallHeader"], f"__program_{sdfg.name}")[1:],
        other_kernels=tuple(others),
        is_whole=True,
    )


def _signature(sdfg: dace.SDFG) -> Signature:
    """Each array of the host is a port, and its length is a scalar of its own."""
    written: set[str] = sdfg.read_and_write_sets()[1]
    ports, scalars = [], []
    for name, data in sdfg.arglist().items():
        if isinstance(data, dace.data.Array):
            writes = name in written
            ports.append(
                Port(name, name, 0, int(data.dtype.bytes), f"{name}__words", writes, 0, writes)
            )
        elif isinstance(data, dace.data.Scalar):
            scalars.append(Scalar(name, data.dtype.as_numpy_dtype().name))
        else:
            raise SubsetError(f"{name} is a {type(data).__name__}; give arrays and scalars only")
    scalars += [Scalar(port.words, "int64") for port in ports]
    return Signature(sdfg.name, tuple(ports), tuple(scalars))


def _host(frame: str, launcher: str) -> str:
    """One source of DaCe's two. Whoever starts it chooses the mode, so DaCe's choice is dropped."""
    frame = frame.replace('#include "../../include/hash.h"\n', "")
    launcher = launcher[launcher.index(_EXPORTED) :] if launcher else ""
    return mends.completed(frame + re.sub(r" *dace::\w+_environment_variable\(.*\n", "", launcher))


def _by_name(kernel: str) -> str:
    """DaCe passes an unrolled element its index letter by letter, as `p, e` for `pe`."""

    def mended(loop: Any) -> str:
        letters = ", ".join(dict.fromkeys(loop["name"]))
        return str(loop[0].replace(f", {letters});", f", {loop['name']});"))

    return re.sub(r"for \(size_t (?P<name>\w+) =.*\n.*HLS UNROLL\n.*_FUNCTION.*", mended, kernel)
