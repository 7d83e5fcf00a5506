"""Export a kernel as a stand-alone project, and build it with its device's tools."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from fpga_kernels.core.errors import InputError
from fpga_kernels.core.files import PathLike
from fpga_kernels.core.options import NAME, SWITCH, TEXT, Option, checked, picked
from fpga_kernels.core.problem import whole
from fpga_kernels.emulation import cache
from fpga_kernels.planning.device import Target
from fpga_kernels.planning.plan import Design, Plan
from fpga_kernels.planning.resident import Resident
from fpga_kernels.reports.result import Result
from fpga_kernels.runtime import own, sdfgs
from fpga_kernels.runtime.bound import bound
from fpga_kernels.runtime.compiled import checked_operands
from fpga_kernels.runtime.recording import Recorder
from fpga_kernels.runtime.subjects import Subject, wants_dataflow
from fpga_kernels.synthesis import flows, manifest
from fpga_kernels.synthesis.inference import Inference, Script
from fpga_kernels.synthesis.launches import RecordedLaunch
from fpga_kernels.synthesis.settings import SettingKeywords, Settings

if TYPE_CHECKING:
    from dace import SDFG

PRODUCTS = "bitstreams"


class _ProjectKeywords(SettingKeywords, total=False):
    title: Annotated[str | None, Option(NAME)]


class _PlanKeywords(_ProjectKeywords, total=False):
    operands: Annotated[Mapping[str, object], Option(TEXT)]
    seed: Annotated[int, Option(TEXT)]
    sdfg: Annotated[object, Option(TEXT)]


class _SdfgKeywords(_ProjectKeywords, total=False):
    arguments: Annotated[Mapping[str, object], Option(TEXT)]
    dataflow: Annotated[bool, Option(SWITCH)]
    seed: Annotated[int, Option(TEXT)]


def export(subject: Plan | SDFG | Sequence[Result], directory: PathLike, **options: Any) -> Path:
    """Write a project that builds without this package, and give its folder.

    The subject first runs in software emulation, and that run becomes the project's test. A plan
    takes `operands` and `sdfg`. An SDFG or a DaCe program takes `arguments`, as its compiled kernel
    does, `dataflow`, and `device` or `vendor`. Inputs that are left out are random, from `seed`. A
    list of results gives one project for all their plans. All take `title`, and a build's settings.
    """
    return export_job(_job(subject, options), directory)


def synthesize(
    subject: Plan | SDFG | Sequence[Result],
    goal: str = "bitstream",
    *,
    directory: PathLike | None = None,
    products: PathLike = PRODUCTS,
    **options: Any,
) -> list[Path]:
    """Reach `goal` (synth, vendor-hw-emu or bitstream), and give the product of each design.

    The tools work in `directory`, by default under build/. The products are copied to
    `products`, each with its manifest. The options are those of `export`.
    """
    return build_job(_job(subject, options), goal, directory, products)


def export_job(job: flows.Job, directory: PathLike) -> Path:
    flows.for_device(job.target.device).export(job, Path(directory))
    return Path(directory)


def build_job(
    job: flows.Job, goal: str, directory: PathLike | None, products: PathLike
) -> list[Path]:
    if goal not in flows.GOALS:
        raise InputError(f"unknown goal {goal!r}; choose {' or '.join(flows.GOALS)}")
    if Path(products).is_file():
        raise InputError(f"{products} is a file; name a folder for the products")
    if directory is None:
        key = cache.digest(
            [*(job.source(each)[0] for each in job.designs), repr(job.target.device)]
        )
        directory = Path("build") / f"{job.designs[0].name}-{key[:8]}"
    built = flows.for_device(job.target.device).build(job, goal, Path(directory))
    return [manifest.publish(product, Path(products)) for product in built]


def results_job(results: Sequence[tuple[str, Result]], options: Mapping[str, Any]) -> flows.Job:
    """One project for several runs, each under its name."""
    targets = {result.plan.target for _, result in results}
    if len(targets) != 1:
        raise InputError(f"a project is for one target, and these results have {len(targets)}")
    return model_job(targets.pop(), {}, results, options)


def model_job(
    target: Target,
    scripts: Mapping[Resident, Callable[[], Script]],
    results: Sequence[tuple[str, Result]],
    options: Mapping[str, Any],
) -> flows.Job:
    """One project for Residents, each with what makes its script, and for named runs."""
    planned = (design for _, result in results for design in result.plan.designs)
    designs = [*dict.fromkeys([*(resident.design for resident in scripts), *planned])]
    given, recorder = checked(_ProjectKeywords, options, "an export"), Recorder(target)
    residents = [bound(resident, target) for resident in scripts]

    def record() -> list[RecordedLaunch]:
        runs = (recorder.verified(name, each.plan, each.operands) for name, each in results)
        return [launch for run in runs for launch in run]

    def infer() -> list[Inference]:
        return [recorder.inference(each, scripts[each.resident]()) for each in residents]

    return replace(_job_of(recorder, designs, record, given), infer=infer)


def _job(subject: Any, options: dict[str, Any]) -> flows.Job:
    if isinstance(subject, Plan):
        return _plan_job(subject, checked(_PlanKeywords, options, "an export"))
    if isinstance(subject, list | tuple) and all(isinstance(each, Result) for each in subject):
        return results_job([(f"run {at}", each) for at, each in enumerate(subject, 1)], options)
    target = subject.target if isinstance(subject, Subject) else own.take_target(options)
    given = checked(_SdfgKeywords, options, "an export")
    if not isinstance(subject, Subject):
        is_regular = wants_dataflow(given.get("dataflow"), target.device.family == "ecp5")
        subject = Subject(subject, target, is_regular)
    arguments = subject.named((), given.get("arguments", {}))
    form = subject.form(arguments)
    launch, tensors, _ = form.launch(form.made_up(arguments, _seed(given)))
    design, recorder = launch.design, Recorder(target)
    if not isinstance(design, sdfgs.WholeSdfg):
        own.require_fit(design, target)
    record = partial(recorder.run, design.name, [launch], tensors)
    return replace(_job_of(recorder, [design], record, given), is_verified=False)


def _plan_job(asked: Plan, options: Mapping[str, Any]) -> flows.Job:
    rng = np.random.default_rng(_seed(options))
    plan, offered = asked.adapted(options.get("operands", {}))
    given = checked_operands(plan, offered, complete=False)
    recorder = Recorder(plan.target, sdfgs.stand_in(plan, options.get("sdfg")))

    def record() -> list[RecordedLaunch]:
        wanted = plan.problem.operands.items()
        operands = {
            name: given[name] if name in given else each.random(rng) for name, each in wanted
        }
        return recorder.verified(plan.designs[0].name, plan, operands)

    return _job_of(recorder, plan.designs, record, options)


def _job_of(
    recorder: Recorder,
    designs: Sequence[Design],
    record: Callable[[], Sequence[RecordedLaunch]],
    options: Mapping[str, Any],
) -> flows.Job:
    settings = Settings(**picked(SettingKeywords, options))
    return flows.Job(
        recorder.target, designs, settings, recorder.source, record, options.get("title")
    )


def _seed(options: Mapping[str, Any]) -> int:
    return whole("the seed", options.get("seed", 0), 0, 2**64 - 1)
