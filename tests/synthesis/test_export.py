"""An exported project stands alone, and its test tells right from wrong."""

import re
import shutil
import subprocess
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import chains
from support.stand_ins import machine, make, needs_opencl_headers, small_gemv

import fpga_kernels as fk
from fpga_kernels.core.problem import Expected
from fpga_kernels.emulation import software
from fpga_kernels.runtime import sdfgs
from fpga_kernels.synthesis import launches, project
from fpga_kernels.synthesis.launches import RecordedLaunch

VENDORS = ["xilinx", "intel"]


def moved_export(plan, folder):
    fk.export(plan, folder / "first")
    return (folder / "first").rename(folder / "some where else"), machine(folder)


def random_operands(plan, seed):
    rng = np.random.default_rng(seed)
    return {name: operand.random(rng) for name, operand in plan.problem.operands.items()}


@pytest.fixture(scope="module", params=VENDORS)
def exported(request, tmp_path_factory):
    return moved_export(small_gemv(request.param), tmp_path_factory.mktemp("export"))


def test_csim_passes_elsewhere_without_python(exported):
    run = make(*exported, "csim")
    assert run.returncode == 0, run.stderr
    assert "y: identical" in run.stdout
    assert "PASS: 1 of 1" in run.stdout
    assert "-fsigned-char" in run.stdout and "-ffp-contract=off" in run.stdout


@pytest.mark.parametrize(
    ("change", "passes"), [(1e-6, True), (1e-2, False), (np.nan, False), (np.inf, False)]
)
def test_floats_have_a_tolerance_and_no_more(exported, change, passes):
    file = next(exported[0].glob("designs/*/data/y-*"))
    original = np.fromfile(file, np.float32)
    changed = original.copy()
    changed[3] += change
    changed.tofile(file)
    run = make(*exported, "csim")
    original.tofile(file)
    assert (run.returncode == 0) == passes
    assert ("within tolerance" if passes else "at byte 12") in run.stdout


def test_truncated_data_is_named(exported):
    file = next(exported[0].glob("designs/*/data/x-*"))
    original = file.read_bytes()
    file.write_bytes(original[:-1])
    run = make(*exported, "csim")
    file.write_bytes(original)
    assert run.returncode and f"{file.name} is missing, or does not hold" in run.stderr


def run_listed(exported, file):
    assert make(*exported, "csim").returncode == 0
    (program,) = exported[0].glob("build/csim/*/test")
    return subprocess.run([program, file], capture_output=True, text=True, check=False)


def test_the_launches_of_the_first_release_still_run(tmp_path):
    exported = moved_export(fk.plan_gemv(fk.Gemv(37, 11), fk.target()), tmp_path)
    run = run_listed(exported, Path(__file__).with_name("launches_version_1") / "launches.txt")
    assert "y: identical" in run.stdout and "PASS: 1 of 1" in run.stdout, run.stderr


@pytest.fixture(scope="module")
def chain():
    """Two recorded launches, of which the second reads what the first left on the device."""
    (design,) = small_gemv("xilinx").designs
    sources = software.sources(*sdfgs.source_of(design), "xilinx")
    scalars, writer_of = chains.gemv_scalars(small_gemv("xilinx"), 3), chains.GEMV_WRITERS
    with closing(software.build_sources(sources)) as executable:
        inputs, outputs = chains.twice_through_the_host(executable, scalars, writer_of)
    return [
        RecordedLaunch("link", design, sources, scalars, arrays, {"y": fk.FLOAT32}, buffers)
        for arrays, buffers in chains.twice_on_the_device(inputs, outputs, writer_of)
    ]


def test_a_launch_reads_the_buffer_that_the_one_before_wrote(exported, chain, tmp_path):
    (tmp_path / "data").mkdir()
    for name, contents in launches.files(chain).items():
        (tmp_path / name).write_bytes(contents)
    file = tmp_path / "launches.txt"
    text, run = file.read_text(), run_listed(exported, file)
    assert run.stdout.count(": identical") == 1 and "PASS: 2 of 2" in run.stdout, run.stderr
    for pattern, damage, message in [
        (r"(output y 256) \d+\n", r"\1 -\n", "y_old of link has no file"),
        (r"(input A\d \d+) \d+ ", r"\1 99 ", "shares its buffer"),
        (r"(output y 256) \d+\n", r"\1 one\n", "cannot read"),
        ("scalar M 3", "scalar M 4", "the launch's scalars call for"),
        ("scalar M", "scalar N", "does not have this design's arguments"),
        ("launches 3", "launches 4", "is not of version 1"),
    ]:
        file.write_text(re.sub(pattern, damage, text))
        run = run_listed(exported, file)
        assert run.returncode == 2 and message in run.stderr


def test_ports_that_share_a_buffer_must_share_a_bank(chain, tmp_path):
    shared = [replace(each, buffers={f"A{number}": 1}) for number, each in enumerate(chain)]
    assert project.export(chain, tmp_path, fk.target())
    with pytest.raises(fk.InputError, match="A0 and A1 share a buffer"):
        project.export(shared, tmp_path, fk.target())


def test_the_kernel_needs_only_the_carried_headers_and_the_vendors(exported):
    folder, _ = exported
    (kernel,) = [*folder.glob("designs/*/kernel.cpp"), *folder.glob("designs/*/*.cl")]
    libraries = sorted(path.name for path in (folder / "third_party").iterdir())
    xilinx = [
        "-DDACE_SYNTHESIS",
        "-DDACE_XILINX",
        "-DDACE_XILINX_DEVICE_CODE",
        "-DHLSLIB_SYNTHESIS",
    ]
    flags = xilinx if kernel.suffix == ".cpp" else ["-DDACE_INTELFPGA"]
    flags += [f"-Ithird_party/{name}/include" for name in libraries]
    command = ["g++", "-xc++", "-MM", "-MG", *flags, kernel.relative_to(folder)]
    needed = subprocess.check_output(command, cwd=folder, text=True).split()[1:]
    missing = {name for name in needed if name != "\\" and not (folder / name).exists()}
    assert missing <= {"ap_int.h", "ap_fixed.h", "hls_stream.h", "hls_burst_maxi.h"}
    assert libraries == (["dace", "hlslib"] if kernel.suffix == ".cpp" else ["dace"])
    for name in libraries:
        assert "Redistribution" in (folder / "third_party" / name / "LICENSE").read_text()


def test_no_path_of_this_machine_is_exported(exported):
    folder, _ = exported
    texts = [path for path in folder.rglob("*") if path.is_file() and "build" not in path.parts]
    for path in texts:
        assert str(folder.parent).encode() not in path.read_bytes()
        assert fk.__path__[0].encode() not in path.read_bytes()


@needs_opencl_headers
def test_the_host_links_with_the_real_runtime_libraries(exported):
    folder, env = exported
    intel = {"OPENCL_LIBS": "-lOpenCL"} if list(folder.glob("designs/*/*.cl")) else {}
    run = make(folder, env | intel | {"XILINX_XRT": "/usr"}, "run_hw")
    assert list(folder.glob("build/host/*/test")), run.stderr
    assert run.returncode and "is missing or empty; build it first" in run.stderr


def result_of(plan):
    with fk.compile(plan) as kernel:
        return kernel(**random_operands(plan, 1))


def test_several_results_share_a_design_and_its_data(tmp_path):
    plan = small_gemv("xilinx")
    taller = fk.plan_gemv(replace(plan.problem, m=50, alpha=-2.5), plan.target, banks=2)
    other = fk.plan_gemv(fk.Gemv(37, 11), plan.target)
    results = [result_of(each) for each in (plan, taller, plan, other)]
    folder = fk.export(results, tmp_path / "model", title="four_runs")
    assert "four_runs" in (folder / "README.md").read_text()
    (shared,) = {path.parent for path in folder.glob("designs/*/data/A1-*")}
    assert len(list(shared.glob("A0-*"))) == len(list(folder.glob("designs/*"))) == 2
    run = make(folder, machine(tmp_path), "csim")
    assert run.returncode == 0, run.stderr
    assert all(text in run.stdout for text in ("run 2: ", "PASS: 3 of 3", "PASS: 1 of 1"))


def test_results_for_two_targets_are_refused(tmp_path):
    with pytest.raises(fk.InputError, match="one target, and these results have 2"):
        fk.export([result_of(small_gemv(vendor)) for vendor in VENDORS], tmp_path / "project")
    assert not list(tmp_path.iterdir())


def test_given_operands_become_the_test(tmp_path):
    x = np.arange(37, dtype=np.float32)
    fk.export(small_gemv("xilinx"), tmp_path, operands={"x": x})
    assert next(tmp_path.glob("designs/*/data/x-*")).read_bytes() == x.tobytes()


def test_a_wrong_result_is_not_exported(tmp_path, monkeypatch):
    monkeypatch.setattr(fk.Gemv, "reference", lambda *_: Expected(np.zeros(40), 0.0))
    with pytest.raises(fk.RunError, match="not exported"):
        fk.export(small_gemv("xilinx"), tmp_path / "project")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("vendor", "options", "message"),
    [
        ("xilinx", {"clock_mhz": float("nan")}, "give it in MHz"),
        ("xilinx", {"platform": "two words"}, "the platform is"),
        ("xilinx", {"clock": 200}, "no option clock"),
        ("intel", {"part": "10AX115"}, "part from the board"),
    ],
)
def test_bad_settings_are_refused(tmp_path, vendor, options, message):
    with pytest.raises(fk.InputError, match=message):
        fk.export(small_gemv(vendor), tmp_path, **options)


def test_exporting_again_builds_nothing_again(exported, tmp_path):
    folder, env = exported
    make(folder, env, "csim")
    copy = shutil.copytree(folder, tmp_path / "copy")
    fk.export(small_gemv("intel" if (copy / "make/intel.mk").exists() else "xilinx"), copy, seed=5)
    run = make(copy, env, "csim")
    assert "PASS" in run.stdout and "g++" not in run.stdout
