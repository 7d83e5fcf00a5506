"""Run DaCe's code generator: quietly, with its default settings, and leaving no file behind."""

import os
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dace
from dace.codegen import codegen, dispatcher

from fpga_kernels.core.errors import Error, SubsetError
from fpga_kernels.core.sources import check_vendor

_DACE_VENDORS = {"xilinx": "xilinx", "intel": "intel_fpga"}
# DaCe's settings and its code generators' state are global.
_generating = threading.RLock()


@contextmanager
def generating(vendor: str) -> Iterator[None]:
    """Have DaCe to oneself, set up for a vendor."""
    check_vendor(vendor)
    with _generating, _settings(vendor), quiet():
        yield


@contextmanager
def explained(doing: str) -> Iterator[None]:
    """DaCe refuses with errors of any type, so all become one that says what it was `doing`."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        cause = str(getattr(error, "message", error)) or type(error).__name__
        raise SubsetError(f"DaCe cannot {doing}: {cause:.600}") from error


def never_saved(sdfg: dace.SDFG) -> dace.SDFG:
    """A failed validation would save the graph into the current directory."""
    for nested in sdfg.all_sdfgs_recursive():
        nested.save = lambda *_args, **_options: None
    return sdfg


def code_objects(sdfg: dace.SDFG) -> list[Any]:
    for _, _, array in sdfg.arrays_recursive():
        is_kept = array.lifetime is dace.AllocationLifetime.Persistent
        if array.storage is dace.StorageType.FPGA_Global and is_kept:
            array.lifetime = dace.AllocationLifetime.SDFG  # DaCe's code for those does not compile.
    never_saved(sdfg).fill_scope_connectors()
    # DaCe writes source maps into the build folder, by default ./.dacecache.
    with explained(f"generate code for {sdfg.name}"), tempfile.TemporaryDirectory() as folder:
        sdfg.build_folder = folder
        return list(codegen.generate_code(sdfg))


@contextmanager
def _settings(vendor: str) -> Iterator[None]:
    """DaCe's defaults and our choices, so that no .dace.conf or DACE_ variable alters the code."""
    config = dace.Config
    theirs = config._config
    ours: dict[str, Any] = {}
    dace.config._add_defaults(ours, config._config_metadata["required"])
    ours["progress"] = False
    compiler = ours["compiler"]
    compiler["fpga"]["vendor"] = _DACE_VENDORS[vendor]
    compiler["xilinx"]["mode"] = compiler["intel_fpga"]["mode"] = "hardware"
    # Hashing every element to find equal ones is slow, and would give them one name.
    compiler["unique_functions"] = "none"
    overrides = {name: os.environ.pop(name) for name in list(os.environ) if name[:5] == "DACE_"}
    config._config = ours
    try:
        yield
    finally:
        config._config = theirs
        os.environ.update(overrides)


@contextmanager
def quiet() -> Iterator[None]:
    """Silence DaCe, which warns of a register that is read first and prints each Intel channel."""
    # Redirecting standard output instead would swallow what other threads print.
    vars(dispatcher)["print"] = lambda *_args: None
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"dace\.")
            yield
    finally:
        del vars(dispatcher)["print"]
