"""Seeded random GEMVs on a packed A. Those of one kind share a build."""

from dataclasses import replace

from support.random_convs import pick

import fpga_kernels as fk

# The types of x and of A, the blocks, whether it has zero points, the batch, the lanes and banks.
KINDS = {
    "int4-zeros": (fk.FLOAT16, fk.INT4, [None, 64, 50, 256], True, 2, 64, 2),
    "exact": (fk.INT8, fk.INT8, [None], False, 3, 16, 1),
    "float16": (fk.FLOAT16, fk.FLOAT16, [None], False, None, 8, 3),
    "int4-16": (fk.FLOAT32, fk.INT4, [16], False, None, 128, 1),
    "uint8-zeros": (fk.FLOAT32, fk.UINT8, [48, 33, 144], True, None, 32, 1),
    "int8-narrow": (fk.FLOAT16, fk.INT8, [None, 17], False, 8, 4, 1),
    "float64": (fk.FLOAT64, fk.FLOAT64, [None], False, 2, 2, 1),
}


def random_plan(rng, target, kind):
    number, a_number, blocks, has_zero_points, batch, lanes, banks = KINDS[kind]
    sizes = [int(rng.integers(1, pick(rng, [4, 70, 600]))) for _ in "nm"]
    sizes[1] *= 20 if sizes[0] < 4 else 1
    problem = fk.Gemv(*sizes, number, pick(rng, [False, True]), 1, pick(rng, [0, 1]), a_number)
    problem = replace(
        problem, block=pick(rng, blocks), has_zero_points=has_zero_points, batch=batch
    )
    if number.is_float:
        problem = replace(problem, alpha=pick(rng, [1, -2.5, 1, 0]), beta=problem.beta * 0.75)
    return fk.plan_gemv(problem, target, lanes=lanes, banks=banks)
