"""`make stress`: seeded random problems of every kind. A wrong result or a hang fails it,
and so do predicted cycles that are 5% off on a run of 10,000 or more, or 3% for a GEMV.

Each suite keeps to a few builds, so that the time goes into problems. To repeat one failure, give
`--suite` and `--first` as its line names them, and `--count 1`.
"""

import faulthandler
import logging
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle
from typing import Annotated

import numpy as np
import typer
from support import random_gemvs, random_programs
from support.random_convs import checked_run, pick, random_epilogue, random_plan, random_shape
from support.random_networks import checked_network, random_network

import fpga_kernels as fk

HANG_SECONDS = 600
SMALL = {"array": "4x4", "onchip": "32KiB"}
TINY = {"array": "3x8", "l1": 2000, "l2": 3000, "l3": 8000}
LEAST_TIMED_CYCLES, MOST_HARDWARE_CYCLES = 10_000, 60_000


def gemv(rng, target, n, **options):
    alpha, beta = pick(rng, [0.0, 1.0, -2.5]), pick(rng, [0.0, 1.0, 0.75])
    transpose, number = options.pop("transpose"), options.pop("number")
    problem = fk.Gemv(n, int(rng.integers(1, 200)), number, transpose, alpha, beta)
    return fk.plan_gemv(problem, target, **options)


def any_pass(rng, target, algorithm, side=12, **options):
    shape = random_shape(rng, side)
    if algorithm != "direct":
        shape |= {"kernel": 3, "stride": 1, "dilation": 1, "groups": 1}
        shape |= {"height": shape["height"] + 2, "width": shape["width"] + 2}
    of = pick(rng, ["forward", "data", "weights"])
    epilogue = random_epilogue(rng, fk.FLOAT32, fk.FLOAT32, "plain") if of == "forward" else {}
    problem = fk.conv_problem(**shape, **epilogue)
    problem = problem if of == "forward" else fk.gradient_problem(problem, of)
    return fk.plan_conv(problem, target, algorithm=algorithm, stages="all", **options)


def on_engines(rng, target, dtype):
    problem = fk.conv_problem(**random_shape(rng, 24), dtype=dtype)
    return fk.plan_conv(problem, target, engines=int(rng.integers(2, 5)), stages="all", **SMALL)


def on_banks(rng, target):
    choices = {"lanes": 4, "banks": pick(rng, [2, 3, 7]), "transpose": True}
    return gemv(rng, target, n=3001, number=fk.FLOAT32, **choices)


def network(dtype, form=None, *, seed, **keywords):
    checked_network(*random_network(seed, dtype, form), **keywords)


@dataclass(frozen=True)
class Suite:
    make: partial
    target: dict = field(default_factory=dict)
    in_hardware: bool = False
    most_error: float = 0.05


def conv(dtype, w_dtype=None, kind="plain", **options):
    return partial(random_plan, dtype=dtype, w_dtype=w_dtype, kind=kind, **options)


INTEL, SLOW_MEMORY = {"vendor": "intel"}, {"bandwidth": 2.5, "latency": 30}
IDEAL = {"bandwidth": 64, "latency": 64}
DDR3, DDR4, HBM2 = ({"device": name} for name in ("pynq-z2", "u250", "u280"))
SUITES = {
    "float32": Suite(conv(fk.FLOAT32, **SMALL)),
    "float32-tiny": Suite(conv(fk.FLOAT32, **TINY | {"l2": 9000, "l3": 30_000}), INTEL),
    "float16-single": Suite(conv(fk.FLOAT16, fk.FLOAT32, **SMALL, double_buffer="none"), INTEL),
    "int8-wide": Suite(conv(fk.INT8, kind="shift", side=40, array="16x16", onchip="128KiB")),
    "uint8-scale": Suite(conv(fk.UINT8, fk.INT8, "scale", **TINY), INTEL),
    "int4-tiny": Suite(conv(fk.INT4, kind="scale", **TINY, double_buffer="x")),
    "uint4-odd": Suite(conv(fk.UINT4, fk.UINT8, array="7x5", onchip="16KiB"), INTEL),
    "gradients": Suite(partial(any_pass, algorithm="direct", **SMALL)),
    "winograd2": Suite(
        partial(any_pass, algorithm="winograd2", array="2x2", onchip="256KiB"), INTEL
    ),
    "winograd4": Suite(partial(any_pass, algorithm="winograd4", array="2x1", onchip="256KiB")),
    "gemv-strips": Suite(
        partial(gemv, n=1009, number=fk.FLOAT64, transpose=True, lanes=2, onchip_bytes=12_000)
    ),
    "gemv-rows": Suite(
        partial(gemv, n=211, number=fk.FLOAT32, transpose=False, banks=3, lanes=3), INTEL
    ),
    "rtl-int8": Suite(conv(fk.INT8, kind="shift", **SMALL), SLOW_MEMORY, in_hardware=True),
    "rtl-int4": Suite(
        conv(fk.UINT4, fk.INT4, **TINY, double_buffer="w,y"), IDEAL, in_hardware=True
    ),
    "rtl-float32": Suite(
        conv(fk.FLOAT32, array="2x4", onchip="32KiB"), SLOW_MEMORY, in_hardware=True
    ),
    "rtl-single": Suite(
        conv(fk.INT8, side=24, **SMALL, double_buffer="none"), {"bandwidth": 4}, in_hardware=True
    ),
    "rtl-winograd": Suite(
        partial(any_pass, algorithm="winograd2", array="2x2", onchip="32KiB", separate="none"),
        {"bandwidth": 4},
        in_hardware=True,
    ),
    "rtl-gemv": Suite(
        partial(gemv, n=37, number=fk.FLOAT32, transpose=True, lanes=4), IDEAL, in_hardware=True
    ),
}
# Wide results and few multipliers, so that the memory is often what a run waits for.
ON_DRAM = {
    "int8": conv(fk.INT8, side=64, array="16x4", onchip="128KiB"),
    "single": conv(fk.INT8, kind="shift", side=40, **SMALL, double_buffer="none"),
    "winograd": partial(any_pass, algorithm="winograd2", side=24, array="2x2", onchip="64KiB"),
    "gemv": partial(gemv, n=2003, number=fk.FLOAT32, transpose=True, lanes=16, onchip_bytes=30_500),
    "gemv-rows": partial(gemv, n=1009, number=fk.FLOAT32, transpose=False, lanes=8),
}
SUITES |= {
    f"{memory}-{name}": Suite(make, target, True, 0.03 if "gemv" in name else 0.05)
    for memory, target in {"ddr3": DDR3, "ddr4": DDR4, "hbm2": HBM2}.items()
    for name, make in ON_DRAM.items()
}
SUITES |= {
    f"packed-{kind}": Suite(partial(random_gemvs.random_plan, kind=kind), target, True, 0.05)
    for kind, target in zip(random_gemvs.KINDS, cycle([HBM2, DDR4, INTEL]))
}
SUITES |= {
    "engines": Suite(partial(on_engines, dtype="float32")),
    "rtl-engines": Suite(partial(on_engines, dtype="int8"), DDR4, in_hardware=True),
    "gemv-banks": Suite(on_banks, HBM2, in_hardware=True),
}
NETWORKS = {
    "network-int8": Suite(partial(network, "int8")),
    "network-uint8": Suite(partial(network, "uint8", vendor="intel")),
    "network-qlinear": Suite(partial(network, "int8", "QOperator")),
    "network-float32": Suite(partial(network, "float32", device="zcu104")),
    "network-float16": Suite(partial(network, "float16", vendor="intel")),
    "network-stores": Suite(partial(network, "int8", activations="6KiB")),
    "network-rtl": Suite(partial(network, "int8", mode="hw-emu"), in_hardware=True),
}
SUITES |= NETWORKS


# Each of these has a build of its own, so a suite takes a tenth of the count.
ONE_OFFS = {
    "dace-xilinx": Suite(random_programs.assert_right),
    "dace-intel": Suite(partial(random_programs.assert_right, vendor="intel")),
    "dace-dataflow": Suite(partial(random_programs.assert_right, dataflow=True)),
    "dace-rtl": Suite(partial(random_programs.assert_right, mode="hw-emu"), in_hardware=True),
}
SUITES |= ONE_OFFS


def check(suite, seed, errors):
    if suite in (*ONE_OFFS.values(), *NETWORKS.values()):
        suite.make(seed=seed)
        return "passed"
    try:
        plan = suite.make(np.random.default_rng(seed), fk.target(**suite.target))
    except fk.FitError:
        return "did not fit"
    if suite.in_hardware and plan.cost.predicted_cycles > MOST_HARDWARE_CYCLES:
        return "too long"
    emulated = checked_run(plan, seed=seed)
    if suite.in_hardware:
        counted = checked_run(plan, "hw-emu", seed, stall_seed=seed)
        np.testing.assert_array_equal(counted.output, emulated.output)
        assert counted.measurement.offchip_bytes == plan.cost.predicted_bytes
        if counted.measurement.cycles >= LEAST_TIMED_CYCLES:
            time_it(plan, errors, suite.most_error)
    return "passed"


def time_it(plan, errors, most_error):
    """Without stalls."""
    cycles = checked_run(plan, "hw-emu").measurement.cycles
    if cycles >= LEAST_TIMED_CYCLES:
        errors.append(abs(plan.cost.predicted_cycles / cycles - 1))
        assert errors[-1] <= most_error, f"predicted {plan.cost.predicted_cycles}, counted {cycles}"


def run_suite(seeds, name):
    logging.disable(logging.WARNING)  # onnxruntime's quantizer has advice for every model.
    outcomes, errors = Counter(), []
    for seed in seeds[: 1 + len(seeds) // 10] if name in ONE_OFFS else seeds:
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        try:
            outcomes[check(SUITES[name], seed, errors)] += 1
        except Exception as error:
            outcomes["FAILED"] += 1
            print(f"--suite {name} --first {seed}: {error!r}"[:2000], flush=True)
    faulthandler.cancel_dump_traceback_later()
    timed = errors and f"{len(errors)} timed: mean {np.mean(errors):.2%}, worst {max(errors):.2%}"
    print(name, dict(outcomes), timed or "", flush=True)
    return outcomes


def main(
    count: Annotated[int, typer.Option(help="Problems in each suite.")] = 250,
    first: Annotated[int, typer.Option(help="The first seed.")] = 0,
    suite: Annotated[list[str] | None, typer.Option(help=", ".join(SUITES))] = None,
    hardware: bool = True,
    jobs: int = 2,
):
    names = [name for name in suite or SUITES if hardware or not SUITES[name].in_hardware]
    with ProcessPoolExecutor(jobs) as pool:
        total = sum(pool.map(partial(run_suite, range(first, first + count)), names), Counter())
    print("in all", dict(total))
    raise typer.Exit(1 if total["FAILED"] or not total["passed"] else 0)


if __name__ == "__main__":
    typer.run(main)
