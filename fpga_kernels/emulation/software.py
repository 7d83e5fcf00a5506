"""Software emulation: a vendor's kernel and host source, compiled for this CPU and run.

There are two caches. Generated sources are keyed by the design and the generator. A program is
keyed by the text that it is compiled from, so a change to the generator that leaves that text
alone compiles nothing.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from fpga_kernels.core.executable import Executable
from fpga_kernels.core.memory import collector_paused
from fpga_kernels.core.progress import step
from fpga_kernels.core.sources import Sources, check_vendor
from fpga_kernels.emulation import cache, program
from fpga_kernels.emulation.worker import Worker
from fpga_kernels.hls import opencl

if TYPE_CHECKING:
    from dace import SDFG

WHOLE = "whole SDFG\n"
"""How the key of an SDFG begins that is generated as it stands, and not held to our subset."""

# DaCe is not thread-safe, not even while it is imported.
using_dace = threading.RLock()


def sources(key: str, make_sdfg: Callable[[], SDFG], vendor: str) -> Sources:
    """The generated code of a design. `key` must tell apart all that `make_sdfg` can return."""
    check_vendor(vendor)

    def fill(folder: Path) -> None:
        with using_dace, collector_paused(), step(f"Generating {vendor.title()} code"):
            from fpga_kernels.hls import sources as in_subset
            from fpga_kernels.hls import whole

            sdfg = make_sdfg()
            (whole if key.startswith(WHOLE) else in_subset).generate(sdfg, vendor).save(folder)

    is_checked = vendor == "intel" and opencl.is_check_wanted()
    parts = [cache.generator_digest(), key, vendor, "checked" if is_checked else ""]
    return Sources.load(cache.entry("sources", parts, fill))


def build(key: str, make_sdfg: Callable[[], SDFG], vendor: str) -> Executable:
    """A design, ready to launch. `make_sdfg` is called only if its code is not in the cache."""
    recipe = program.Recipe.for_this_machine()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(program.runtime_objects, recipe)  # While DaCe works, a core is idle.
        return build_sources(sources(key, make_sdfg, vendor), recipe)


def build_sources(generated: Sources, recipe: program.Recipe | None = None) -> Executable:
    """Like `build`, for code that has been generated already."""
    compiled = partial(program.build, generated, recipe or program.Recipe.for_this_machine())
    compiled()
    # The worker asks again when it starts, since the cache may have been cleared by then.
    return Worker(generated, compiled, program.ENVIRONMENT)
