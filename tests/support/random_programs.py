"""Seeded random DaCe programs on integers, whose result as plain Python is exact.

They have what a rearrangement of loops can get wrong: updates in place, shifted and transposed
accesses, triangles, loops that count down, temporaries and sums.
"""

import importlib.util
import random
import tempfile
from pathlib import Path

import numpy as np

import fpga_kernels as fk

SIDE = 16
SHAPES = {"A": (SIDE, SIDE), "B": (SIDE, SIDE), "C": (SIDE, SIDE), "u": (SIDE,), "v": (SIDE,)}


def source(seed):
    rng = random.Random(seed)

    def place(names, indices):
        name = rng.choice(names)
        own = indices[-len(SHAPES[name]) :]
        if len(own) < len(SHAPES[name]) or rng.random() < 0.3:
            own = [rng.choice([*indices, *indices, "3"]) for _ in SHAPES[name]]
        return f"{name}[{', '.join(at + rng.choice(['', '', '', ' + 1', ' - 1']) for at in own)}]"

    def value(names, indices):
        terms = [place(names, indices) for _ in range(rng.randint(1, 3))]
        return "".join(term + rng.choice([" + ", " - ", " * "]) for term in terms) + rng.choice(
            "23"
        )

    def loop(indices):
        name = "ijk"[len(indices)]
        ranges = [f"1, {SIDE - 1}"] * 4 + [f"{SIDE - 2}, 0, -1", f"1, {SIDE - 1}, 2"]
        ranges += [f"1, {outer} + 1" for outer in indices] + [f"{at}, {SIDE - 1}" for at in indices]
        body = [line for _ in range(rng.choice([1, 1, 2])) for line in part([*indices, name])]
        return [f"for {name} in range({rng.choice(ranges)}):", *(f"    {line}" for line in body)]

    def part(indices):
        if rng.random() < [1, 0.75, 0.25, 0][len(indices)]:
            return loop(indices)
        target = place([*SHAPES], indices)
        return [f"{target} = {rng.choice(['', target + ' + '])}{value([*SHAPES], indices)}"]

    def parallel():
        target = rng.choice([*SHAPES])
        at = "i, j" if len(SHAPES[target]) == 2 else rng.choice("ij")
        term = value([name for name in SHAPES if name != target], rng.sample("ij", 2))
        return [
            f"for i, j in dace.map[1:{SIDE - 1}, 1:{SIDE - 1}]:",
            f"    {target}[{at}] += {term}",
        ]

    def sliced():
        a, b, c = (f"{rng.choice('ABC')}[{rng.choice(['1:-1', ':-2', '2:'])}, 1:-1]" for _ in "abc")
        return [f"{a} = {b} * 3 - {c} + 1"]

    kinds = [lambda: loop([])] * 2 + [parallel, sliced]
    body = [line for _ in range(rng.randint(1, 3)) for line in rng.choice(kinds)()]
    typed = ", ".join(f"{name}: dace.int32{list(shape)}" for name, shape in SHAPES.items())
    return "\n".join(
        [
            "import dace",
            "@dace.program",
            f"def random_{seed}({typed}):",
            *(f"    {line}" for line in body),
            "",
        ]
    )


def assert_right(seed, mode="sw-emu", **options):
    rng = np.random.default_rng(seed)
    arrays = {name: rng.integers(-9, 10, shape, np.int32) for name, shape in SHAPES.items()}
    expected = {name: values.copy() for name, values in arrays.items()}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"random_{seed}.py")
        path.write_text(source(seed))
        spec = importlib.util.spec_from_file_location(path.stem, path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        program = getattr(module, path.stem)
        with np.errstate(over="ignore"):
            program.f(**expected)
        with fk.compile(program, mode, **options) as kernel:
            kernel(**arrays)
    for name, values in expected.items():
        np.testing.assert_array_equal(arrays[name], values, f"{name} of\n{source(seed)}")
