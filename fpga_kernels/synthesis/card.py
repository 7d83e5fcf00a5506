"""Run an .xclbin or .aocx from Python: software emulation's worker, on the vendor's runtime."""

import os
import shlex
import shutil
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import ClassVar

from fpga_kernels.core.errors import InputError, MissingToolError
from fpga_kernels.core.executable import Executable
from fpga_kernels.core.files import write_all
from fpga_kernels.core.progress import step
from fpga_kernels.core.sources import Sources
from fpga_kernels.emulation import cache, glue, program, toolchain
from fpga_kernels.emulation.worker import Worker
from fpga_kernels.synthesis import manifest
from fpga_kernels.synthesis.headers import HOST

SUFFIXES = {"xilinx": ".xclbin", "intel": ".aocx"}
_LOAD = "FPGA_KERNELS_LOAD"


class _CardWorker(Worker):
    """A worker on a card. That holds one bitstream, so a session first ends any other worker,
    but for those of the same bitstream's other engines."""

    _card = threading.Lock()
    _holders: ClassVar["weakref.WeakSet[_CardWorker]"] = weakref.WeakSet()

    @contextmanager
    def session(self) -> Iterator[None]:
        with self._card:
            for other in set(self._holders) - {self}:
                if other._env == self._env or other._env[_LOAD] != self._env[_LOAD]:
                    other.close()
                    self._holders.remove(other)
            self._holders.add(self)
        with super().session():
            yield


def load(sources: Sources, bitstream: Path, engine: int | None = None) -> Executable:
    """A design on a card, or one of its several engines.

    `bitstream` is its file, or a folder to find it in by its manifest.
    """
    path = _find(sources, bitstream) if bitstream.is_dir() else bitstream
    suffix = SUFFIXES[sources.vendor]
    if not path.is_file():
        raise InputError(f"there is no bitstream {path}; build it with `make bitstream`")
    if path.suffix != suffix:
        raise InputError(
            f"{path} is no {suffix} file, which {sources.vendor} needs; "
            "give the device that it was built for"
        )
    manifest.check(path, sources.build_id)
    compiled = partial(_build, sources, *opencl_flags(sources.vendor))
    compiled()
    env = {
        _LOAD: str(path.absolute()),
        "FPGA_KERNELS_ENGINE": "" if engine is None else str(engine),
    }
    return _CardWorker(sources, compiled, env)


def opencl_flags(vendor: str) -> tuple[list[str], list[str]]:
    """How to compile and how to link for the runtime, by the rules of an exported Makefile."""
    if "OPENCL_LIBS" in os.environ:
        given = os.environ.get("OPENCL_CFLAGS", ""), os.environ["OPENCL_LIBS"]
        return shlex.split(given[0]), shlex.split(given[1])
    if vendor == "intel":
        if not shutil.which("aocl"):
            raise MissingToolError(
                "aocl was not found; source init_opencl.sh of the Intel FPGA SDK for OpenCL"
            )
        asked = [toolchain.run(["aocl", f"{stage}-config"]) for stage in ("compile", "link")]
        return shlex.split(asked[0]), shlex.split(asked[1])
    if xrt := os.environ.get("XILINX_XRT"):
        return [f"-I{xrt}/include", f"-I{xrt}/include/xrt"], [f"-L{xrt}/lib", "-lxilinxopencl"]
    raise MissingToolError("XRT was not found; source its setup.sh (usually in /opt/xilinx/xrt)")


def _find(sources: Sources, folder: Path) -> Path:
    found = [
        path
        for path in sorted(folder.rglob(f"*{SUFFIXES[sources.vendor]}"))
        if (known := manifest.read(path))
        and known.build_id == sources.build_id
        and known.goal in (None, "bitstream")
    ]
    if len(found) != 1:
        raise InputError(
            f"{folder} holds {len(found)} bitstreams of {sources.signature.name} (build "
            f"{sources.build_id}); give a folder with one, or the file"
        )
    return found[0]


def _build(sources: Sources, cflags: Sequence[str], libraries: Sequence[str]) -> Path:
    flags = (*program.LANGUAGE_FLAGS, program.VENDOR_FLAGS[sources.vendor], "-O1", "-pthread")
    recipe = program.Recipe(toolchain.find_compiler(), (*flags, f"-I{HOST}"), ())
    recipe = recipe.for_whole_sdfgs() if sources.is_whole else recipe
    units = {"host.cpp": sources.host, "glue.cpp": glue.worker_glue(sources)}
    fixed = [str(HOST / "card.cpp"), str(program.RUNTIME / "worker.cpp")]
    arguments = [*cflags, *units, *fixed, *libraries, "-o", "worker"]

    def fill(folder: Path) -> None:
        write_all(folder, units)
        with step(f"Compiling the host of {sources.signature.name}"):
            recipe.run(arguments, folder, "compiling the host code")

    key = [*recipe.key, *arguments, *units.values(), cache.folder_digest(HOST)]
    return cache.entry("card", key, fill) / "worker"
