"""Runs and compares every combination of the values asked for. A failure stops no other case."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import pandas as pd
from matplotlib.axes import Axes

from fcjax.blocks.kernels import for_a_cpu
from fcjax.config.conflicts import asked, model_settings
from fcjax.config.resolve import read_setting, without
from fcjax.config.settings import Settings
from fcjax.data.quantities import counted, figure
from fcjax.errors import UserError
from fcjax.forecast.registry import BASELINES, OURS, code_version, settings_of
from fcjax.forecast.scoring.cases import Scored, error_text, run_cases, scored
from fcjax.report import style
from fcjax.report.content import Plot, Report, Section, Table
from fcjax.report.latex import latex
from fcjax.runtime.progress import Progress
from fcjax.runtime.workdir import read_marker
from fcjax.studies.common import comparison
from fcjax.studies.common.cache import Cache
from fcjax.studies.common.comparison import Comparison, is_simulated, ranking, unit_of
from fcjax.studies.common.identity import MODEL_CODE, digest, identity_of, short_hash
from fcjax.studies.common.job import Job, make_job
from fcjax.studies.common.resume import PlannedRun
from fcjax.studies.common.same_data import fingerprint
from fcjax.studies.common.source import Inputs, LoadedData, log_settings, read_source, refuse_beside
from fcjax.studies.common.study import Study, marked
from fcjax.studies.sweep.migration import folder_of_search
from fcjax.studies.sweep.settings import AXES, SweepSettings

MOST_CASES = 100_000
# Cases trained together, for each device. A kill loses at most one batch's unsaved work.
CASES_PER_CPU, CASES_PER_ACCELERATOR = 8, 128
# A sweep that names nothing to vary shows what sweeps do.
DEMONSTRATION = {"model.name": ("trend", "esn", "seq2seq", "transformer"), "seed": (0, 1, 2)}
# Scores are pooled over these. Every other swept setting makes a contender of its own.
ORIGINS = ["forecast.origin_h", "forecast.train_fraction"]
POOLED = ("seed", *ORIGINS, "data.target")
LINES_SHOWN = 12
HOW_SCORED = (
    "Scores are averaged over origins; the median and range are over seeds. A failed case counts "
    "as infinitely wrong."
)


@dataclass(frozen=True, eq=False)
class Case:
    record: str
    settings: Settings
    varied: dict[str, Any]  # None where a setting means nothing to this case's model
    source: LoadedData | UserError
    fingerprint: str | None = None  # of the record as this case reads it
    digest: str | None = None

    def job(self) -> Job:
        if isinstance(self.source, UserError):
            raise self.source
        # A search's folder is not named for the model's code, whose hash a release may change.
        is_users = self.settings.model.name not in OURS
        return replace(make_job(self.settings, self.source), may_have_changed=is_users)


class SweepResult(NamedTuple):
    comparison: Comparison
    # One row per case: record, simulated, unit, the swept settings, origin_h, the scores,
    # held_rmse, validation_loss, best.<hyperparameter>, and error if it failed.
    table: pd.DataFrame
    convergence: pd.DataFrame  # generation and loss, by the table's index


def _axes(settings: Settings) -> dict[str, tuple]:
    axes = {key: settings[name] for name, key in AXES.items() if settings[name]}
    for key, values in SweepSettings(settings).vary.items():
        if key.startswith(("sweep.", "runtime.", "life.")) or key in ("data.path", "model.path"):
            raise UserError(f"sweep.vary cannot vary {key}. For records, use sweep.records.")
        axes[key] = tuple(read_setting(key, value) for value in values)
    axes = axes or ({} if asked(settings, "model.") else dict(DEMONSTRATION))
    models = axes.pop("model.name", (settings.model.name,))
    taken = {f"model.{key}" for model in models for key in settings_of(model)}
    for key in (*axes, *(f"model.{key}" for key in model_settings(settings))):
        if key.startswith("model.") and key not in taken:
            raise UserError(f"None of {', '.join(models)} takes {key}. Check sweep.models.")
    return {"model.name": tuple(dict.fromkeys((*BASELINES, *models))), **axes}


def _for_model(settings: Settings) -> Settings:
    """Unsets what this case's model has no use for, so that like cases become one."""
    taken = settings_of(settings.model.name)
    unused = [f"model.{key}" for key in model_settings(settings) if key not in taken]
    if not taken:
        unused += asked(settings, "search.")
    return settings | {key: read_setting(key, None) for key in unused}


def expand(settings: Settings, records: list[str]) -> Iterator[tuple[str, Settings, dict]]:
    """Each distinct case's record, its settings, and those among them that are varied."""
    axes, plans = _axes(settings), SweepSettings(settings).recoveries
    if plans and len(plans) != len(records):
        raise UserError(f"sweep.recoveries has {len(plans)} lists for {len(records)} records.")
    if (count := len(records) * math.prod(map(len, axes.values()))) > MOST_CASES:
        raise UserError(f"This sweep has {count:,} cases; the most is {MOST_CASES:,}. Split it.")
    base, seen = without(settings, "sweep."), set()
    for number, record in enumerate(records):
        plan = {"data.recoveries": plans[number]} if plans else {}
        for chosen in comparison.combinations(axes):
            own = _for_model(base | plan | chosen)
            varied = {key: own[key] for key in axes}
            if (mark := (record, repr(varied))) not in seen:
                seen.add(mark)
                yield record, own, varied


def _read_cases(settings: Settings, data: Inputs, progress: Progress) -> list[Case]:
    """Reads each record once for each way of reading it."""
    refuse_beside(data, settings, "sweep.records")
    listed: dict = {path: path for path in SweepSettings(settings).records}
    records = data if isinstance(data, Mapping) else listed or {"": data}
    ways, cases = dict[tuple, tuple](), []
    for name, own, varied in expand(settings, list(records)):
        if (way := (name, log_settings(own), own.data.simulator)) not in ways:
            try:
                source = read_source(own, records[name], progress)
                ways[way] = source, fingerprint(record := source.record()), digest(record)
            except UserError as error:
                ways[way] = (error,)
        cases.append(Case(name, own, varied, *ways[way]))
    return cases


def _under_other_names(folders: dict[Case, Path], workdir: Path) -> dict[Case, Path]:
    """For the cases whose own folder is missing, any other in which their search is stored."""
    stored = {path.parent for path in workdir.glob("cells/*/checkpoints")}
    unclaimed, found = sorted(stored - set(folders.values())), {}
    for case, own in folders.items():
        if unclaimed and case.settings.model.name not in OURS and not own.exists():
            with contextlib.suppress(Exception):  # the case's own run reports it
                if folder := folder_of_search(case.job(), unclaimed):
                    unclaimed.remove(folder)
                    found[case] = folder
    return found


def plan_sweep(settings: Settings, data: Inputs, progress: Progress) -> PlannedRun:
    cases = _read_cases(settings, data, progress)
    fingerprints = list(dict.fromkeys(case.fingerprint for case in cases))
    sources = dict.fromkeys(case.source for case in cases)
    loaded = [source for source in sources if isinstance(source, LoadedData)]

    def search_folders(workdir: Path) -> dict[Case, Path]:
        """Named for what the user chose, and for the records as the sweep first knew them."""
        marker, folders = read_marker(workdir), {}
        assert marker is not None
        first = marker.identity["data"]
        first = first if len(first) == len(fingerprints) else fingerprints
        for case in cases:
            chosen = {*marker.identity, *case.varied, "data.recoveries"} - {MODEL_CODE}
            own = identity_of(case.settings, data=first[fingerprints.index(case.fingerprint)])
            folders[case] = workdir / "cells" / short_hash({k: own[k] for k in own.keys() & chosen})
        return folders

    def begun_searches(workdir: Path) -> Iterator[tuple[Job, Path]]:
        """For each record, one job that has a checkpoint in `workdir`, and the job's folder."""
        folders = search_folders(workdir)
        folders |= _under_other_names(folders, workdir)
        begun = {case.source: case for case in cases if (folders[case] / "checkpoints").exists()}
        return ((case.job(), folders[case]) for case in begun.values())

    def execute(workdir: Path | None) -> SweepResult:
        cache = Cache(workdir, cases, _dependencies)
        folders = search_folders(workdir) if workdir else {}
        for case, folder in _under_other_names(folders, workdir).items() if workdir else ():
            folder.rename(folders[case])
        _run(cases, cache, folders, progress)
        return _gather(cases, cache.results, settings.seed)

    identity = identity_of(settings, data=fingerprints)
    files = [file for source in loaded for file in source.files]
    return PlannedRun(settings, identity, files, execute, loaded, begun_searches)


def _dependencies(case: Case) -> list | None:
    # Earlier stacks and a plan are read by the case itself, and may have changed.
    reads_more = case.settings.data.others or case.settings.forecast.plan
    is_known = code_version(case.settings.model.name) is not None and not reads_more
    return [identity_of(case.settings), case.digest] if is_known else None


def _run(cases: list[Case], cache: Cache, folders: dict[Case, Path], progress: Progress) -> None:
    """Does what the cache lacks, in batches of one model that keep the devices full."""
    size = jax.device_count() * (CASES_PER_CPU if for_a_cpu() else CASES_PER_ACCELERATOR)
    by_model, finished = defaultdict(list), len(cases) - len(cache.waiting)
    for index in cache.waiting:
        by_model[cases[index].settings.model.name].append(index)
    batches = [own[at : at + size] for own in by_model.values() for at in range(0, len(own), size)]
    for batch in batches:
        progress("Sweeping", finished, len(cases))
        by_forecaster: dict[Any, dict[int, Job]] = defaultdict(dict)
        for index in batch:
            try:
                job = cases[index].job()
                by_forecaster[job.forecaster][index] = job
            except Exception as error:
                cache.add(index, {"row": {"error": error_text(error)}}, failed=True)
        for jobs in by_forecaster.values():
            places = [folders.get(cases[index]) for index in jobs]
            outcomes = run_cases(list(jobs.values()), places, progress, jax.devices())
            for index, result in zip(jobs, map(scored, jobs.values(), outcomes), strict=True):
                cache.add(index, result, failed=bool(result["row"]["error"]))
        finished += len(batch)
    progress("Sweeping", finished, len(cases))


def _name(case: Case) -> str:
    own = case.source.content.name if isinstance(case.source, LoadedData) else "record"
    return case.record or own


def _keys(case: Case) -> dict[str, Any]:
    """A case's place in the comparison. By what was asked for, since a failure has no origin."""
    varied = {key: value for key, value in case.varied.items() if value is not None}
    chosen = [f"{k.rpartition('.')[2]}={v}" for k, v in varied.items() if k not in POOLED]
    return {
        "model": ", ".join([case.settings.model.name, *chosen[1:]]),
        "record": ", ".join([_name(case), *filter(None, [varied.get("data.target")])]),
        "device": "",
        "origin_h": sum(case.settings[key] or 0 for key in ORIGINS),
        "seed": case.settings.seed,
    }


def _gather(cases: list[Case], results: list[Scored], seed: int) -> SweepResult:
    if all(errors := [one["row"]["error"] for one in results]):
        raise UserError(f"Every case of the sweep failed. The first said: {errors[0]}")
    keys = pd.DataFrame(map(_keys, cases))
    found = pd.Series([one["row"].get("origin_h") for one in results], dtype=float)
    as_asked = found.groupby([keys["record"], keys["origin_h"]])
    keys["origin_h"] = as_asked.transform("first").fillna(keys["origin_h"])
    compared = Comparison.of(keys, results, BASELINES[0], seed)
    swept = pd.DataFrame({"record": _name(case), **case.varied} for case in cases)
    table = swept.assign(origin_h=found).join(compared.cases.drop(columns=keys))
    table["error"] = table.pop("error")
    curves = pd.Series([one.get("curve", []) for one in results]).explode().dropna().astype(float)
    convergence = curves.to_frame("loss").assign(generation=curves.groupby(level=0).cumcount() + 1)
    numbers = dict.fromkeys(table.filter(["held_rmse", "validation_loss"]), float)
    return SweepResult(compared, table.astype(numbers), convergence)


def _record_section(sweep: SweepResult, record: str, errors: Table, suffix: str) -> Section:
    cases = sweep.comparison.cases[sweep.comparison.cases["record"] == record]

    def plot(name: str, caption: str, lines: pd.DataFrame, xlabel: str, score: str) -> Plot:
        def draw(axes: Axes) -> None:
            leading = [model for model, *_ in errors.rows if model in lines][:LINES_SHOWN]
            dots = "o" if len(lines) < 5 else ""
            for at, model in enumerate(leading):
                dashes, label = style.DASHES[at % len(style.DASHES)], style.label(model, 28)
                axes.plot(lines[model], color=style.colour(at), ls=dashes, marker=dots, label=label)
            axes.set(xlabel=xlabel, ylabel=style.label(f"{score} ({unit_of(cases)})"))

        return Plot(name + suffix, caption, draw, is_simulated(cases), 4.0)

    by_horizon = sweep.comparison.by_horizon(record)
    plots = [plot("horizon", "Error against horizon.", by_horizon, "Hours ahead", "RMSE")]
    if len(searched := sweep.convergence.join(cases["model"], how="inner")):
        medians = searched.pivot_table("loss", "generation", "model", "median")
        labels = "Generation", "Best validation RMSE"
        plots.append(plot("convergence", "Median convergence.", medians, *labels))
    return Section(record, [HOW_SCORED, errors, *plots])


def _report(sweep: SweepResult) -> Report:
    compared, sections, files = sweep.comparison, list[Section](), {}
    failed = sweep.table["error"].count()
    answer = [f"{counted(len(sweep.table), 'case')} ran, and {failed:,} failed."]
    records = compared.counted.groupby("record", sort=False)
    for (record, cases), errors in zip(records, compared.errors_tables(), strict=True):
        ranked, unit = ranking(cases), unit_of(cases)
        best = [
            f"the lowest median {name} is {figure(scores.min())} {unit}, from {scores.idxmin()}"
            for name, scores in (("RMSE", ranked["rmse_median"]), ("CRPS", ranked["crps_median"]))
        ]
        answer.append(f"On {record}, {'; '.join(best)}.")
        suffix = f"_{len(sections) + 1}" if sections else ""
        sections.append(_record_section(sweep, record, errors, suffix))
    if sections:
        sections.append(Section("Pair by pair", [comparison.ON_PAIRS, compared.pairs_table()]))
        files["sweep.tex"] = f"{compared.latex()}\n{latex(*compared.errors_tables(by_origin=True))}"
    else:
        answer.append("Nothing was measured after the origins, so there is nothing to compare.")
    sections += comparison.failures_in(compared.cases)
    return Report("Sweep", is_simulated(sweep.table), answer, sections, [], files=files)


def _tables(sweep: SweepResult) -> dict[str, pd.DataFrame]:
    tables = {"forecasts": sweep.comparison.forecasts.reset_index(drop=True)}
    if len(sweep.comparison.counted):
        tables["pairs"] = sweep.comparison.pairs()
    return {"sweep": sweep.table} | marked(tables, is_simulated(sweep.table))


def _summary(sweep: SweepResult) -> dict[str, Any]:
    failed, simulated = sweep.table["error"].count(), is_simulated(sweep.table)
    return {"data": {"simulated": simulated}, "cases": len(sweep.table), "failed": failed}


SWEEP = Study(plan_sweep, _report, _tables, _summary)
