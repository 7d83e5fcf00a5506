"""The GEMV plans that are worth measuring."""

from contextlib import suppress
from typing import Any

from fpga_kernels.core.errors import InputError
from fpga_kernels.kernels.gemv.planner import plan_gemv
from fpga_kernels.kernels.gemv.problem import Gemv
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.plan import Plan


def gemv_candidates(problem: Gemv, target: Target, **choices: Any) -> list[Plan]:
    """`plan_gemv`'s own, and those with fewer lanes or narrower strips, the fastest first.

    None takes more of the chip than its own. Lanes that the user gave stay as they are.
    """
    own = plan_gemv(problem, target, **choices)
    lanes, used_bytes = own.design.lanes, own.cost.resources.onchip_bytes
    counts = [lanes] if choices.get("lanes") else [lanes >> halved or 1 for halved in range(3)]
    strip_bytes = own.design.strip_words * own.design.word.bytes
    narrower = [used_bytes - strip_bytes * quarters // 4 for quarters in (1, 2, 3)]
    found = {own.design: own}
    for count in counts:
        for budget in (choices.get("onchip_bytes"), *narrower):
            with suppress(InputError):
                changes: dict[str, Any] = {"lanes": count, "onchip_bytes": budget}
                plan = plan_gemv(problem, target, **choices | changes)
                found.setdefault(plan.design, plan)
    return sorted(found.values(), key=lambda plan: plan.cost.predicted_cycles)
