"""The times that users wait, each beside that of the first release, from an empty cache."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from figures import TIMES, Figure, run
from whole_models import prepared

ROOT, RELEASE = Path(__file__).parents[1], "40563b0"
GEMV = "gemv 1024 1024 --specialize"
IDEAL = "--mode hw-emu --bandwidth 64 --latency 64"
ARRAY = f"conv 28 28 128 128 --pad 1 --dtype int8 --array 64x64 {IDEAL}"


def cold(command: str, folder: Path | str) -> dict:
    with tempfile.TemporaryDirectory() as cache:
        settings = {"FPGA_KERNELS_CACHE": cache, "PYTHONPATH": str(folder)}
        return run(command, os.environ | settings, cwd=str(folder))


def figures() -> Iterator[Figure]:
    model, _ = prepared("resnet50")
    start = time.perf_counter()
    run(f"onnx {model} --batch 16 --plan-only")
    title = "Planning ResNet-50 in int8 for a u250, the whole command"
    yield Figure(title, time.perf_counter() - start, "{:.1f} s", most=15)
    with tempfile.TemporaryDirectory() as release:
        archive = subprocess.check_output(["git", "archive", RELEASE, "fpga_kernels"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
        folders = ROOT, release
        now, then = (min(cold(GEMV, at)["build_seconds"] for _ in range(3)) for at in folders)
        title, note = f"Building `{GEMV}`, over the release's", f"{now:.1f} s against {then:.1f}"
        yield Figure(title, now / then, TIMES, most=1.5, note=note)
        run(f"gemv 8 8 --lanes 1 {IDEAL}")  # Yosys compiles itself in its first run.
        counted = [cold(ARRAY, at) for at in folders]
    now, then = (each["build_seconds"] for each in counted)
    title, note = (
        "Building a 64x64 int8 array for hw-emu, likewise",
        f"{now:.0f} s against {then:.0f}",
    )
    yield Figure(title, now / then, TIMES, most=1 / 3, note=note)
    now, then = (each["cycles"] / each["run_seconds"] for each in counted)
    yield Figure(
        "Its cycles a second, likewise",
        now / then,
        TIMES,
        2,
        note=f"{now:,.0f} against {then:,.0f}",
    )
