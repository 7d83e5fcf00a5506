"""One vendor's generated code for a kernel. It needs no DaCe to read."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import Path

from fpga_kernels.core import records
from fpga_kernels.core.errors import InputError
from fpga_kernels.core.files import write_all
from fpga_kernels.core.signature import Signature

VENDORS = ("xilinx", "intel")
KERNEL_FILES = {"xilinx": "kernel.cpp", "intel": "accelerator.cl"}
"""aoc fails on a file named kernel.cl."""
_RECORD = "sources.json"


@dataclass(frozen=True)
class Argument:
    """A parameter of a host function. Arrays have the type `void *`."""

    name: str
    ctype: str


@dataclass(frozen=True)
class KernelSource:
    """A Xilinx kernel, under the name of its top function."""

    name: str
    text: str


@dataclass(frozen=True)
class Sources:
    """A kernel's source for one vendor, and the host code that launches it.

    The host exports `__dace_init_NAME`, `__program_NAME` and `__dace_exit_NAME`, under the kernel's
    NAME. One handle serves any size. A call takes a device buffer for each port; it copies nothing.
    """

    vendor: str
    signature: Signature
    kernel_name: str
    """Xilinx's top function."""
    kernel: str
    """Vitis HLS C++, or Intel OpenCL."""
    host: str
    link_config: str
    """For `v++ --link`. Intel has none, and leaves it empty."""
    init_arguments: tuple[Argument, ...]
    call_arguments: tuple[Argument, ...]
    """Those of `__program_NAME`, after the handle."""
    other_kernels: tuple[KernelSource, ...] = ()
    is_whole: bool = False
    """Whether the host code is a user's whole SDFG, which needs DaCe's own headers. Then a port is
    an array of the host, and that code makes the device's buffers and copies itself."""

    @property
    def build_id(self) -> str:
        texts = "".join(kernel.text for kernel in self.kernels)
        return hashlib.sha256(texts.encode()).hexdigest()[:16]

    @property
    def kernels(self) -> tuple[KernelSource, ...]:
        return KernelSource(self.kernel_name, self.kernel), *self.other_kernels

    @property
    def call_scalars(self) -> list[str]:
        """The names of the signature's scalars that the host code takes, in its order."""
        names = {scalar.name for scalar in self.signature.scalars}
        return [argument.name for argument in self.call_arguments if argument.name in names]

    @property
    def kernel_file(self) -> str:
        return KERNEL_FILES[self.vendor]

    @property
    def files(self) -> dict[str, str]:
        """The text of each source file, by name."""
        files = {self.kernel_file: self.kernel, "host.cpp": self.host, "link.cfg": self.link_config}
        files |= {f"kernel_{kernel.name}.cpp": kernel.text for kernel in self.other_kernels}
        return {name: text for name, text in files.items() if text}

    def save(self, folder: Path) -> None:
        """Write the source files, and the record that `load` reads."""
        write_all(folder, {**self.files, _RECORD: records.to_json(self)})

    @staticmethod
    def load(folder: Path) -> Sources:
        return records.from_json(Sources, (folder / _RECORD).read_text(encoding="utf-8"))


def check_vendor(vendor: str) -> None:
    if vendor not in VENDORS:
        raise InputError(f"unknown vendor {vendor!r}; choose {' or '.join(VENDORS)}")
