"""What fine-tuning gained, and which weights were kept."""

from typing import Any

import pandas as pd

from fcjax.data.quantities import counted, figure
from fcjax.report.content import Report, Section, Table
from fcjax.report.search import search_section
from fcjax.studies.common.study import Study, marked
from fcjax.studies.finetune.run import FineTuning, plan_finetune


def _simulated(result: FineTuning) -> bool:
    return any(entry.record.simulated for entry in result.entries.values())


def _report(result: FineTuning) -> Report:
    tuned, scores = result.tuned, result.tuned.scores
    began = "those that it began with" if result.settings.model.weights else "the shipped ones"
    answer = [
        f"On {counted(scores['forecasts'].sum(), 'forecast')} of up to {result.horizon_h:g} h that "
        f"were set aside, the tuned weights had {tuned.ratio:.2f} times the error of {began}.",
        "That is a clear gain, so the model has the tuned weights."
        if tuned.improved
        else f"That is no clear gain, so the model keeps {began}. More records may help.",
        "Give this run's workdir as model.weights to a prognosis, a sweep or the benchmark, or as "
        "model.path to apply.",
    ]
    rows = [
        [name, f"{from_h:g}", str(count), figure(before), figure(after)]
        for name, from_h, count, before, after in scores.itertuples(index=False)
    ]
    table = Table(["Record", "From, h", "Forecasts", "CRPS before", "CRPS after"], rows, True)
    sections = [
        Section("What was set aside", ["The network's mean CRPS, in each record's unit.", table]),
        search_section(result.search, "CRPS, after over before", _simulated(result)),
    ]
    title = f"Fine-tuning on {counted(len(result.entries), 'record')}"
    return Report(title, _simulated(result), answer, list(filter(None, sections)), [])


def _tables(result: FineTuning) -> dict[str, pd.DataFrame]:
    tables = {"finetune": result.tuned.scores}
    tables |= {"search": result.search.table()} if result.search else {}
    return marked(tables, _simulated(result))


def _summary(result: FineTuning) -> dict[str, Any]:
    tuned = result.tuned
    return {
        "data": {"simulated": _simulated(result), "records": list(result.entries)},
        "model": {"name": result.settings.model.name, **tuned.hyperparameters},
        "finetune": {"improved": tuned.improved, "ratio": tuned.ratio},
    }


FINETUNE = Study(plan_finetune, _report, _tables, _summary)
