"""The list of commands."""

from typing import Annotated

import typer

import fpga_kernels
from fpga_kernels.cli import cache
from fpga_kernels.cli.conv import conv
from fpga_kernels.cli.devices import devices
from fpga_kernels.cli.doctor import doctor
from fpga_kernels.cli.explore import explore
from fpga_kernels.cli.failures import Commands, SizedCommand
from fpga_kernels.cli.gemm import gemm
from fpga_kernels.cli.gemv import gemv
from fpga_kernels.cli.onnx import onnx
from fpga_kernels.cli.report import report
from fpga_kernels.cli.sdfg import sdfg

app = typer.Typer(
    cls=Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command(cls=SizedCommand)(gemv)
app.command(cls=SizedCommand)(gemm)
app.command(cls=SizedCommand)(conv)
app.command()(onnx)
app.command()(sdfg)
app.command(cls=SizedCommand)(explore)
app.command()(report)
app.command()(devices)
app.command()(doctor)
app.add_typer(cache.app, name="cache")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"fpga-kernels {fpga_kernels.__version__}")
        raise typer.Exit


@app.callback()
def _main(
    _version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Generate FPGA dataflow kernels, and run them with no vendor tool.

    Exit status: 0 verified, 1 wrong result or failed run, 2 bad input or missing tool.
    """
