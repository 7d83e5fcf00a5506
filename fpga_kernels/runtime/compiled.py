"""A kernel that is built once and called many times."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, overload

from fpga_kernels.core.errors import InputError
from fpga_kernels.core.executable import Executable
from fpga_kernels.core.memory import require_memory
from fpga_kernels.core.numbers import Array
from fpga_kernels.core.signature import Measurement
from fpga_kernels.emulation import cache
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.plan import Design, Plan
from fpga_kernels.planning.traffic import launch_gap_cycles
from fpga_kernels.reports.result import Result, side_by_side, total
from fpga_kernels.runtime import modes, own, sdfgs
from fpga_kernels.runtime.executor import Executor
from fpga_kernels.runtime.subjects import Subject, wants_dataflow

if TYPE_CHECKING:
    from dace import SDFG
    from typing_extensions import Self

T = TypeVar("T")
StandIn = Callable[[Design], Design]

# A board holds one design, and what one launch leaves there must last until the next.
_board_turn = threading.RLock()


@overload
def compile(plan: Plan, mode: str = ..., **options: Any) -> CompiledKernel: ...
@overload
def compile(plan: object, mode: str = ..., **options: Any) -> CompiledSdfg: ...
def compile(plan: Any, mode: str = modes.DEFAULT_MODE, **options: Any) -> Any:
    """A kernel that runs a plan or an SDFG. It is built, or found in the cache, when first needed.

    With a plan, `sdfg` stands in for the main design's own: transform what `build_sdfg` gives.
    With an SDFG, a @dace.program or the path of either, `device`, `vendor`, `bandwidth` and
    `latency` name the target, and `dataflow` asks for the form that hw-emu counts. hw-emu takes the
    options `vcd`, `stall_seed` and `simulator`.
    """
    if isinstance(plan, Plan):
        sdfg = options.pop("sdfg", None)
        return CompiledKernel(plan, mode, modes.checked_options(mode, options), sdfg)
    target, dataflow = own.take_target(options), options.pop("dataflow", None)
    is_rtl = mode == "hw-emu" or (mode == "board" and target.device.family == "ecp5")
    given = modes.checked_options(mode, options)
    return CompiledSdfg(Subject(plan, target, wants_dataflow(dataflow, is_rtl)), mode, given)


class Compiled:
    """The builds of some designs in one mode. Threads may share one; their calls take turns."""

    def __init__(
        self,
        designs: Sequence[Design],
        target: Target,
        mode: str,
        options: Mapping[str, object],
        stand_in: StandIn = lambda design: design,
    ) -> None:
        modes.require_runnable(mode, designs, target)
        self.mode, self.build_seconds = mode, 0.0
        self._designs, self._target, self._options = designs, target, dict(options)
        self._turn = _board_turn if mode == "board" else threading.RLock()
        engines = range(designs[0].engines if designs else 1)
        self._executors = [Executor(partial(self._build, stand_in, engine)) for engine in engines]

    def build(self) -> Self:
        """Build every design now, so that no call has to."""
        _ = self.build_id
        return self

    @property
    def build_id(self) -> str:
        """A hash of the generated hardware. Asking for it builds the kernel."""
        return self._build_id(self._designs)

    def close(self) -> None:
        """Free the processes and the device's memory. A later call starts afresh."""
        with self._turn:
            for executor in self._executors:
                executor.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _run(
        self, plan: Plan, arguments: Mapping[str, object], kept: Set[str] = frozenset()
    ) -> Result:
        if (plan.target, plan.designs[0]) != (self._target, self._designs[0]):
            raise InputError("that plan needs another build than this kernel's; compile it")
        modes.require_runnable(self.mode, plan.designs, plan.target)
        plan, given = plan.adapted(arguments)
        operands = checked_operands(plan, given, complete=True)
        tensors = plan.tensors(operands)

        def share(engine: int) -> list[Measurement]:
            own = (launch for launch in plan.launches() if launch.engine == engine)
            return self._executors[engine].run(own, tensors, kept)

        shares, gap_cycles = self._on_each_engine(share), launch_gap_cycles(plan.target)
        outputs = plan.outputs(tensors)
        return Result(
            output=outputs.main,
            extras=outputs.extras,
            measurement=self._joined([total(each, gap_cycles) for each in shares if each]),
            plan=plan,
            mode=self.mode,
            launches=sum(map(len, shares)),
            build_id=self._build_id(plan.designs),
            build_seconds=self.build_seconds,
            operands=operands,
        )

    def _on_each_engine(self, work: Callable[[int], T]) -> list[T]:
        """At once on a card, and in turn in an emulator."""
        engines = range(len(self._executors))
        if self.mode != "board" or len(engines) == 1:
            return list(map(work, engines))
        with ThreadPoolExecutor(len(engines)) as pool:
            return list(pool.map(work, engines))

    def _joined(self, engines: Sequence[Measurement]) -> Measurement:
        return side_by_side(engines, at_once=self.mode == "board")

    def _build(self, stand_in: StandIn, engine: int, design: Design) -> Executable:
        start, build = time.perf_counter(), modes.MODES[self.mode].build
        options = self._options | ({"vcd": None} if engine and "vcd" in self._options else {})
        options |= {"engine": engine} if self.mode == "board" and design.engines > 1 else {}
        executable = build(*sdfgs.source_of(stand_in(design)), self._target, **options)
        self.build_seconds += time.perf_counter() - start
        return executable

    def _build_id(self, designs: Sequence[Design]) -> str:
        with self._turn:
            ids = [self._executors[0].executable(design).build_id for design in designs]
        return ids[0] if len(ids) == 1 else cache.digest(ids)[: len(ids[0])]


class CompiledSdfg(Compiled):
    """Call it as DaCe's compiled SDFG: with symbols, and with arrays that it writes in place.

    The dataflow form of a user's program is built anew for each set of sizes.
    """

    measurement: Measurement | None = None
    """Of the last call."""

    def __init__(self, subject: Subject, mode: str, options: Mapping[str, object]) -> None:
        super().__init__((), subject.target, mode, options)
        self._subject = subject

    @property
    def build_id(self) -> str:
        """A hash of the hardware of the last call. Asking for it builds the kernel."""
        return self._build_id(self._designs or [self._subject.form({}).design({})])

    def __call__(self, /, *args: object, **keywords: object) -> Any:
        with self._turn:
            arguments = self._subject.named(args, keywords)
            launch, tensors, finish = self._subject.form(arguments).launch(arguments)
            if self._designs and self._designs[0] != launch.design:
                self._executors[0].close()  # Each set of sizes would leave a process behind.
            self._designs = [launch.design]
            (self.measurement,) = self._executors[0].run([launch], tensors)
            return finish()


class CompiledKernel(Compiled):
    """A plan's builds. Call it with the operands by keyword."""

    def __init__(
        self, plan: Plan, mode: str, options: Mapping[str, object], sdfg: SDFG | None = None
    ) -> None:
        super().__init__(plan.designs, plan.target, mode, options, sdfgs.stand_in(plan, sdfg))
        self.plan = self._packing_plan = plan
        self._kept: dict[str, Array] = {}

    def __call__(self, **arguments: object) -> Result:
        """Run on these operands and the kept ones. A plan may take more, such as alpha."""
        return self.run(self.plan, arguments)

    def run(self, plan: Plan, arguments: Mapping[str, object]) -> Result:
        """Like a call, for any plan that has this kernel's target and main design."""
        with self._turn:
            if plan != self._packing_plan:  # It may arrange a kept operand in another way.
                self._packing_plan = plan
                for executor in self._executors:
                    executor.packed = {}
            kept = self._kept.keys() - arguments.keys()
            return self._run(plan, {**self._kept, **arguments}, kept)

    def keep(self, **operands: object) -> Self:
        """Take a copy of operands that later calls leave out.

        They are then packed and sent to the device once, and stay there. A call that does give
        such an operand uses its own for that call alone.
        """
        checked = checked_operands(*self.plan.adapted(operands), complete=False)
        if unused := operands.keys() - checked.keys():
            raise InputError(f"{', '.join(sorted(unused))} is no operand, so it cannot be kept")
        require_memory(sum(values.nbytes for values in checked.values()), "keeping the operands")
        with self._turn:
            for name, values in checked.items():
                self._kept[name] = values.copy()
                self._kept[name].flags.writeable = False
                for executor in self._executors:
                    executor.packed.pop(name, None)
        return self

    def close(self) -> None:
        """Free the processes and the kept operands. A later call starts afresh."""
        with self._turn:
            self._kept = {}
            super().close()


def checked_operands(
    plan: Plan, given: Mapping[str, object], *, complete: bool
) -> dict[str, Array]:
    wanted = plan.problem.operands
    takes = f"{plan.designs[0].name} takes {', '.join(wanted)}"
    if unknown := [name for name in given if name not in wanted]:
        raise InputError(f"{takes}, and not {', '.join(unknown)}")
    if complete and (missing := [name for name in wanted if name not in given]):
        raise InputError(f"{takes}; give {', '.join(missing)} too")
    return {name: wanted[name].checked(name, values) for name, values in given.items()}
