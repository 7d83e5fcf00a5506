"""Programs written with DaCe alone, counted in their dataflow form on a u250's DDR4."""

from collections.abc import Iterator
from pathlib import Path

from figures import COUNT, PERCENT, Figure, run

ROOT = Path(__file__).parents[1]
PROGRAMS = ROOT / "tests" / "support" / "dace_programs.py"


def cycles(command: str) -> int:
    return run(f"{command} --mode hw-emu")["cycles"]


def figures() -> Iterator[Figure]:
    tuned = cycles("gemv 1024 1024 --dtype float32 --specialize")
    plain = cycles(f"sdfg {ROOT / 'examples' / 'dace_gemv.py'} --symbol M=1024")
    note = f"`gemv 1024 1024 --dtype float32 --specialize`: {tuned:,}"
    yield Figure("examples/dace_gemv.py on 1024², cycles", plain, COUNT, note=note)
    for title, words, least in [
        ("y = a·x + y on 65,536 values", "axpy --symbol N=65536", 0.9),
        ("A five-point stencil on 256²", "five_point --symbol M=256 --symbol N=256", 0.5),
    ]:
        counted = cycles(f"sdfg {PROGRAMS}:{words}")
        title, note = f"{title}, of one element a cycle", f"{counted:,} cycles"
        yield Figure(title, 65536 / counted, PERCENT, least, note=note)
