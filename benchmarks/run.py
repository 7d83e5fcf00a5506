"""Print the figures of docs/performance.md. Name some of the parts to run only those.

It exits with 1 if a figure misses its limit.
"""

import sys
from importlib import import_module

PARTS = (
    "whole_chip",
    "dram",
    "gemv_cycles",
    "quantized_gemv",
    "dace_programs",
    "conv_cycles",
    "training",
    "resnet18",
    "resnet18_pynq",
    "whole_models",
    "int4_cases",
    "winograd",
    "small_logic",
    "planning_time",
    "gemv_scaling",
    "emulation_speed",
    "waiting",
)


def main(parts: list[str]) -> int:
    if unknown := set(parts) - set(PARTS):
        sys.exit(
            f"no benchmark is named {', '.join(sorted(unknown))}; choose from {', '.join(PARTS)}"
        )
    print("| Figure | Measured | Limit | Detail |\n|---|---|---|---|")
    all_met = True
    for part in parts or PARTS:
        try:
            for figure in import_module(part).figures():
                print(figure.row(), flush=True)
                all_met &= figure.is_met
        except ModuleNotFoundError as error:
            if str(error.name).startswith("fpga_kernels"):
                raise
            print(f"| {part} | SKIPPED | | {error.name} is not installed |")
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
