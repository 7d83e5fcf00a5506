"""The SDFG node that carries a datapath, and the DaCe types that carry its words."""

import re
from typing import Any

import dace
import dace.library
import sympy

from fpga_kernels.core.numbers import Word
from fpga_kernels.dataflow.datapath import Datapath

DEVICE_SUFFIX = "_device"
"""What sets the device's copy of an array apart from the host's."""


@dace.library.node
class DatapathNode(dace.nodes.LibraryNode):
    """A datapath in an SDFG. `hls.tasklet.expand` turns it into C, and `rtl` into logic."""

    implementations: dict[str, Any] = {}  # noqa: RUF012 (DaCe looks for this attribute)
    default_implementation = None

    def __init__(self, name: str, datapath: Datapath | None = None) -> None:
        self._datapath = datapath or Datapath()
        super().__init__(
            name,
            inputs=dict.fromkeys(self.datapath.inputs),
            outputs=dict.fromkeys(self.datapath.outputs),
        )

    @property
    def datapath(self) -> Datapath:
        return self._datapath

    @property
    def free_symbols(self) -> set[str]:
        return set(map(dace_name, self.datapath.scalars()))


def dace_name(name: str) -> str:
    """A symbol's name in the SDFG. DaCe parses with SymPy, where `group` and others are taken,
    and a printed datapath has variables of its own."""
    is_taken = hasattr(sympy, name) and name not in dace.symbolic._sympy_clash
    return f"{name}_" if is_taken or re.fullmatch(r"t\d+", name) else name


def is_packed(word: Word) -> bool:
    """Whether lanes share a storage unit. Intel has no vectors of 64 chars, nor Xilinx of half."""
    return word.number.storage_bits < 32


def storage_type(word: Word) -> dace.typeclass:
    """The type in which a word is stored. It must be one of `Word.parts`."""
    number = word.number
    if not is_packed(word):
        unit = getattr(dace, f"{number.kind}{number.storage_bits}")
    else:
        unit = getattr(dace, f"uint{8 * min(word.bytes, 4)}")
    return unit if word.bytes == unit.bytes else dace.vector(unit, word.bytes // unit.bytes)
