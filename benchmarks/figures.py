"""A measured figure beside its limit, and the run that most figures come from."""

import json
import subprocess
import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    form: str
    """How the value and its limit are printed, such as "{:.1%}"."""
    least: float | None = None
    most: float | None = None
    note: str = ""

    @property
    def is_met(self) -> bool:
        above = self.least is None or self.value >= self.least
        return above and (self.most is None or self.value <= self.most)

    def row(self) -> str:
        limits = [("at least", self.least), ("at most", self.most)]
        limit = ", ".join(
            f"{words} {self.form.format(at)}" for words, at in limits if at is not None
        )
        value = self.form.format(self.value) + " MISSED" * (not self.is_met)
        return f"| {self.name} | {value} | {limit} | {self.note} |"


PERCENT, TIMES, COUNT = "{:.1%}", "{:.2f}×", "{:,.0f}"
IDEAL = "--bandwidth 64 --latency 64"
"""The ideal memory at a u250's figures."""


def run(command: str, env: dict[str, str] | None = None, cwd: str | None = None) -> dict:
    """The JSON of an `fpga-kernels` command. A wrong result ends the benchmark."""
    words = [sys.executable, "-m", "fpga_kernels", *command.split(), "--json"]
    finished = subprocess.run(words, stdout=subprocess.PIPE, env=env, cwd=cwd, check=False)
    if finished.returncode:
        sys.exit(f"fpga-kernels {command} exited with {finished.returncode}")
    return json.loads(finished.stdout)


def of_roofline(*runs: dict) -> float:
    return sum(each["roofline_cycles"] for each in runs) / sum(each["cycles"] for each in runs)


def over_floor(*runs: dict) -> float:
    return sum(each["offchip_bytes"] for each in runs) / sum(each["floor_bytes"] for each in runs)


def worst_prediction(*runs: dict) -> float:
    return max(abs(each["predicted_cycles"] / each["cycles"] - 1) for each in runs)
