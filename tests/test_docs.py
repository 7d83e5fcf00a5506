"""The manual's links lead somewhere, and its commands and examples run."""

import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from fpga_kernels.cli.app import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The other pages' examples need a card, a model of the reader's own, or builds of RTL.
WHOLE_EXAMPLES = [
    "README.md",
    *(f"docs/{name}.md" for name in ("run", "convolution", "quantization", "language-models")),
    *(f"docs/{name}.md" for name in ("explore", "software-emulation", "training", "winograd")),
    "docs/new-kernel.md",
    "docs/gemm.md",
    "docs/dace.md",
]
NEEDS_MORE = re.compile(r"\.onnx|\.xml|--mode board|--tune|program\.py|--dy|\.npy.*--layout")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


LINES = [
    line
    for page in PAGES
    for block in blocks(page, "sh")
    for line in block.replace("\\\n", "").splitlines()
]
COMMANDS = sorted(
    {
        " ".join(shlex.split(line, comments=True)[1:])
        for line in LINES
        if line.startswith("fpga-kernels ")
    }
)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    assert [
        page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()
    ] == []


def test_make_targets_exist():
    named = {line.split()[1] for line in LINES if line.startswith("make ")}
    assert named <= set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE))


@pytest.mark.parametrize("command", COMMANDS)
def test_options_exist(command):
    name, *words = command.split()
    parameters = typer.main.get_command(app).commands[name].params
    known = {flag for each in parameters for flag in [*each.opts, *each.secondary_opts]}
    assert {word for word in words if word.startswith("--")} <= known


@pytest.mark.slow
@pytest.mark.parametrize("command", [each for each in COMMANDS if not NEEDS_MORE.search(each)])
def test_commands_run(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name, shape in {"a": (5, 7), "x": 5, "y": 7}.items():
        np.save(name, rng.random(shape))
    finished = CliRunner().invoke(app, command.split())
    assert finished.exit_code == 0, finished.output


@pytest.mark.slow
@pytest.mark.parametrize("page", WHOLE_EXAMPLES)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = blocks(ROOT / page, "python")
    assert examples
    Path("example.py").write_text("\n".join(examples))  # DaCe reads a program's source.
    runpy.run_path("example.py", run_name="__main__")


def test_the_example_kernel_runs_on_every_target(capsys):
    runpy.run_path(str(ROOT / "examples" / "fir.py"), run_name="__main__")
    assert capsys.readouterr().out.count("verified: True") == 3
