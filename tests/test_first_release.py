"""What the first release wrote still opens. Its own code writes the files, from the git history."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

ROOT, RELEASE = Path(__file__).parents[1], "40563b0"
IS_THERE = subprocess.run(["git", "cat-file", "-e", RELEASE], cwd=ROOT, check=False).returncode == 0
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not IS_THERE, reason="the git history lacks the first release"),
]
GEMV = "gemv 12 9 --lanes 1 --dtype float32"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


@pytest.fixture
def run(tmp_path):
    def command(package, words):
        settings = {"PYTHONPATH": str(package), "FPGA_KERNELS_CACHE": str(tmp_path / "cache")}
        line = [sys.executable, "-m", "fpga_kernels", *words.split(), "--json"]
        done = subprocess.run(
            line, cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True
        )
        assert done.returncode == 0 and "warning" not in done.stderr.lower(), done.stderr
        return json.loads(done.stdout)

    return command


def test_a_project_is_replaced_and_an_sdfg_runs(release, run, tmp_path):
    run(release, f"{GEMV} --export project --save-sdfg gemv.sdfg")
    (tmp_path / "project" / "notes.txt").write_text("mine")
    run(ROOT, f"{GEMV} --export project")
    assert (tmp_path / "project" / "notes.txt").read_text() == "mine"
    assert b"PASS" in subprocess.check_output(["make", "csim"], cwd=tmp_path / "project")
    symbols = "--symbol M=9 --symbol row_groups=5 --symbol reads_y=1"
    assert run(ROOT, f"sdfg gemv.sdfg {symbols} --mode hw-emu")["cycles"] > 108


def test_a_tuning_store_keeps_its_winners(release, run, tmp_path):
    def winners():
        with closing(sqlite3.connect(tmp_path / "cache" / "tuning.sqlite")) as store:
            return set(store.execute("select * from winners"))

    run(release, f"{GEMV} --tune")
    old = winners()
    run(ROOT, f"{GEMV} --tune")
    assert old and old < winners()


def test_a_journal_keeps_its_records_and_a_sweep_its_keys(release, run, tmp_path):
    sweep = "explore 8 8 4 4 --array 2x2 --onchip 32k --algorithm direct --journal sweep.jsonl"
    old, records = run(release, sweep), (tmp_path / "sweep.jsonl").read_text()
    new = run(ROOT, sweep)
    assert (tmp_path / "sweep.jsonl").read_text().startswith(records)
    assert (new["version"], new["points"][0].keys()) == (old["version"], old["points"][0].keys())


def test_a_device_file_has_its_figures(release, run, tmp_path):
    (tmp_path / "card.toml").write_text('version = 1\nbase = "u280"\nbandwidth_bytes = 20\n')
    old, new = (run(each, f"{GEMV} --device card.toml --plan-only") for each in (release, ROOT))
    assert [new[key] for key in ("bandwidth", "latency")] == [old["bandwidth"], old["latency"]]


def test_manifests_are_read(release):
    from fpga_kernels.core import records
    from fpga_kernels.synthesis.manifest import Manifest

    paths = list(release.glob("bitstreams/*.json"))
    for path in paths:
        read = records.from_json(Manifest, path.read_text())
        assert json.loads(records.to_json(read)) == json.loads(path.read_text())
    assert paths
