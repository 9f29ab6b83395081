"""The ENSACO paper's tables and figures, in its own order, and a verdict on each of its claims."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from fcjax.data.quantities import counted
from fcjax.papers.ensaco.run import (
    FILTER_ORDER,
    FILTER_WINDOW,
    SHARES,
    SWARMS,
    UNTUNED,
    Case,
    EnsacoResult,
    filtered,
    plan_ensaco_paper,
)
from fcjax.papers.page import (
    HEADINGS,
    HOW_JUDGED,
    Claim,
    claims_table,
    judged,
    paper_report,
    paper_study,
    sentence_on,
    side_by_side,
)
from fcjax.papers.records import LAST_VALUE, PROTOCOLS
from fcjax.report import style
from fcjax.report.content import Plot, Report, Section, Table

CASE, RUN = ["protocol", "share"], ["protocol", "share", "method", "seed"]
ROWS = {"Training data": "percent", "Method": "method"}
METHODS = (UNTUNED, *SWARMS, LAST_VALUE)
COLOURS = dict(zip(METHODS, style.COLOURS, strict=False)) | {LAST_VALUE: style.MEASURED}
SENSORS_SHOWN = 10
# How far above its last loss we still call a search near its optimum.
NEAR = 1.05

# The paper's own figures, on its private data. Its text gives only these validation errors, in kW.
PAPER_GAIN_PERCENT, PAPER_SECOND_PERCENT = 50.58, 0.10
PAPER_LOSSES = {
    ("20 %", "ACO"): 0.0273,
    ("20 %", "ENSACO"): 0.0272,
    ("60 %", "ACO"): 0.0380,
    ("60 %", "ENSACO"): 0.0371,
    ("80 %", "ENSACO"): 0.0274,
}


def _percent(share: float) -> str:
    return f"{100 * share:.0f} %"


def _with_percent(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(percent=table["share"].map(_percent))


def _curves(result: EnsacoResult) -> pd.DataFrame:
    """The least validation loss so far: a row for each search, and a column for each generation."""
    least = result.candidates.groupby([*RUN, "generation"], sort=False)["loss"].min()
    return least.unstack("generation", sort=False).cummin(axis=1)


def _over(other: str) -> str:
    names = {UNTUNED: "the untuned network", LAST_VALUE: "the last value"}
    return f"ENSACO's test RMSE over {names.get(other, other)}'s"


def _claims(result: EnsacoResult) -> Iterator[Claim]:
    scores, curves = result.scores.set_index(RUN), _curves(result)
    errors, half = scores["rmse"].fillna(np.inf).unstack("method"), -(-curves.shape[1] // 2)
    early, final = (curves[column].unstack("method") for column in (half, curves.shape[1]))
    ratios = errors.rdiv(errors["ENSACO"], axis=0)
    rivals = [UNTUNED, "PSO", "ACO"]
    for other in rivals:
        yield Claim("It forecasts best", _over(other), ratios[other])
    mean = ratios[rivals].mean(axis=1).groupby(["protocol", "seed"]).mean()
    gain = f"It gains {PAPER_GAIN_PERCENT} %"
    yield Claim(gain, "the mean of those three ratios", mean, 1 - PAPER_GAIN_PERCENT / 100)
    for other in ("PSO", "ACO"):
        measure = f"its validation loss over {other}'s at generation {half}"
        yield Claim("It converges faster", measure, early["ENSACO"] / early[other])
    for other in ("PSO", "ACO"):
        measure = f"its last validation loss over {other}'s"
        yield Claim("It optimises better", measure, final["ENSACO"] / final[other])
    measure = f"its validation loss at generation {half} over its last"
    yield Claim("It is near its optimum halfway", measure, (early / final)["ENSACO"], NEAR)
    if result.records.second is not None:
        second = scores["second_mape_percent"].xs("ENSACO", level="method").dropna()
        yield Claim(
            "It carries over", "the second record's MAPE in %", second, PAPER_SECOND_PERCENT
        )
    yield Claim("Not in the paper", _over(LAST_VALUE), ratios[LAST_VALUE])


def _grid(result: EnsacoResult, name: str, caption: str, draw_case: Callable) -> Plot:
    """A panel for each case: a row for each share, and a column for each protocol."""

    def draw(*panels: Axes) -> None:
        cases = sorted(result.cases, key=lambda case: case.share)
        for axes, case in zip(panels, cases, strict=True):
            draw_case(axes, case)
            axes.set_title(f"{_percent(case.share)}, {case.protocol}", size="small")

    return Plot(name, caption, draw, result.records.simulated, 8.0, len(result.cases), 2)


def _first_seed(result: EnsacoResult, case: Case) -> pd.DataFrame:
    """A case's rows of the scores for the first seed."""
    scores = result.scores[result.scores["seed"] == result.settings.seed]
    return scores[(scores["protocol"] == case.protocol) & (scores["share"] == case.share)]


def _inputs(result: EnsacoResult) -> Section:
    largest = [case for case in result.cases if case.share == max(SHARES)]

    def draw(*panels: Axes) -> None:
        for axes, case in zip(panels, largest, strict=True):
            best = case.shapley.head(SENSORS_SHOWN)
            rows = style.ranked_axis(axes, best["shapley"], best.index, named=True)
            axes.barh(rows, best["shapley"], color=np.where(best["kept"], style.BLUE, "0.75"))
            axes.set(title=HEADINGS[case.protocol])
        panels[-1].set(xlabel=f"Mean absolute Shapley value ({result.records.first.unit})")

    kept = {
        (case.protocol, case.share): ", ".join(case.shapley.index[case.shapley["kept"]]) or "none"
        for case in result.cases
    }
    rows = [[_percent(share), *(kept[one, share] for one in PROTOCOLS)] for share in SHARES]
    caption = "Figure 1. Each sensor's part in the next step. The network reads the blue ones."
    plot = Plot("shapley", caption, draw, result.records.simulated, 5.0, panels=2)
    return Section("The inputs", [plot, Table(["Training data", *HEADINGS.values()], rows)])


def _data(result: EnsacoResult) -> Section:
    record, log = result.records.first, result.records.source.log

    def draw_cycle(axes: Axes) -> None:
        assert log is not None
        axes.plot(log.overview.time_h, log.overview.current, ".", ms=2, rasterized=True)
        axes.set(xlabel=f"Time ({log.axis})", ylabel=f"Current ({log.current_unit or 'A'})")

    def draw_filter(axes: Axes) -> None:
        style.draw_record(axes, record)
        axes.plot(record.time_h, filtered(record.values), color=style.BLUE, lw=1, label="Filtered")

    caption = (
        f"Figure 4. The Savitzky-Golay filter, of order {FILTER_ORDER} over {FILTER_WINDOW} steps. "
        f"Each value holds {FILTER_WINDOW // 2} later readings. Only the paper's protocol uses it."
    )
    plots = [Plot("filter", caption, draw_filter, record.simulated, 3.0)]
    if log and np.isfinite(log.overview.current).any():
        caption = "Figure 3. The test cycle, from a sample of the readings as logged."
        plots.insert(0, Plot("cycle", caption, draw_cycle, record.simulated, 2.2))
    return Section("The test cycle and the filter", plots)


def _forecasts(result: EnsacoResult) -> Section:
    record = result.records.first

    def draw(axes: Axes, case: Case) -> None:
        time_h = case.test.times_h[0]
        axes.plot(time_h, case.test.measured[0], color="0.6", lw=1, label="Target")
        for row, method in _first_seed(result, case)["method"].items():
            if method != LAST_VALUE:
                ahead = result.forecasts[row][0]
                axes.plot(time_h, ahead, color=COLOURS[method], lw=0.5, label=method)
        axes.set(xlabel=f"Time ({record.axis})", ylabel=style.target_label(record))

    caption = (
        "Figure 5. Forecasts one step ahead by the share of training data, for the first seed."
    )
    return Section("The forecasts", [_grid(result, "forecasts", caption, draw)])


def _convergence(result: EnsacoResult) -> Section:
    curves, unit = _curves(result), result.records.first.unit
    medians = curves.groupby([*CASE, "method"]).median()

    def draw(axes: Axes, case: Case) -> None:
        for method in SWARMS:
            curve = medians.loc[(case.protocol, case.share, method)]
            axes.plot(curve, color=COLOURS[method], drawstyle="steps-post", label=method)
        axes.set(xlabel="Generation", ylabel=f"RMSE ({unit})")

    caption = "Figure 6. The least validation loss so far, as the median over the seeds."
    last = _with_percent(curves.iloc[:, -1].rename("loss").reset_index())
    return Section(
        "Convergence",
        [
            _grid(result, "convergence", caption, draw),
            f"The validation RMSE in {unit} after the last generation.",
            side_by_side(last, ROWS, "loss", ("The paper, on its own data (kW)", PAPER_LOSSES)),
        ],
    )


def _errors(result: EnsacoResult) -> Section:
    scores, unit = _with_percent(result.scores), result.records.first.unit
    spans = scores.groupby(["protocol", "method", "share"])["rmse"].agg(["min", "median", "max"])

    def draw(*panels: Axes) -> None:
        for axes, protocol in zip(panels, PROTOCOLS, strict=True):
            for place, method in enumerate(METHODS):
                low, middle, high = spans.loc[(protocol, method)].to_numpy().T
                places = np.arange(len(SHARES)) + 0.16 * (place - 2)
                axes.bar(places, middle, 0.16, color=COLOURS[method], label=method)
                axes.vlines(places, low, high, "black", lw=0.8)
            axes.set_xticks(range(len(SHARES)), map(_percent, SHARES))
            axes.set(title=HEADINGS[protocol], ylabel=f"Test RMSE ({unit})")
        panels[-1].set(xlabel="Training data")

    caption = "Figure 7. The median over the seeds, and their range."
    return Section(
        "Errors by share",
        [
            Plot("errors", caption, draw, result.records.simulated, 5.0, panels=2),
            f"The test RMSE in {unit}. The paper's text gives no figures for it.",
            side_by_side(scores, ROWS, "rmse"),
        ],
    )


def _second(result: EnsacoResult) -> Section:
    title, second = "The second record", result.records.second
    if second is None:
        return Section(title, ["There is none. Give another stack's log as data.others."])
    largest = [case for case in result.cases if case.share == max(SHARES)]

    def draw(*panels: Axes) -> None:
        for axes, case in zip(panels, largest, strict=True):
            [row] = _first_seed(result, case).query("method == 'ENSACO'").index
            time_h, ahead = case.test.times_h[1], result.forecasts[row][1]
            axes.plot(time_h, case.test.measured[1], color="0.6", lw=1, label="Target")
            axes.plot(time_h, ahead, color=COLOURS["ENSACO"], lw=0.6, label="ENSACO")
            axes.set(title=HEADINGS[case.protocol], ylabel=style.target_label(second))
        panels[-1].set(xlabel=f"Time ({second.axis})")

    caption = f"Figure 8. The first seed's {_percent(max(SHARES))} network on {second.name}."
    scores, by = result.scores[result.scores["share"] == max(SHARES)], {"Method": "method"}
    published = "The paper, on its own data", {("ENSACO",): f"{PAPER_SECOND_PERCENT:.2f}"}
    return Section(
        title,
        [
            Plot("second", caption, draw, result.records.simulated, 4.6, panels=2),
            f"The RMSE in {second.unit} and then the MAPE in %, after the record's first "
            f"{_percent(min(SHARES))}. These networks read only sensors that both records have.",
            side_by_side(scores, by, "second_rmse"),
            side_by_side(scores, by, "second_mape_percent", published),
        ],
    )


def _report(result: EnsacoResult) -> Report:
    verdicts, search = judged(list(_claims(result))), result.settings.search
    tuned = _with_percent(result.scores[result.scores["method"].isin(SWARMS)])
    untuned = result.scores[result.scores["method"] == UNTUNED].iloc[0]
    methods = (
        f"Each search has {counted(search.ants or 0, 'candidate')} in each of "
        f"{counted(search.generations or 0, 'generation')}. That makes {len(result.candidates):,} "
        f"in all, and each of the {result.trained:,} distinct ones was trained in full. The "
        f"untuned network has a learning rate of {untuned['learning_rate']:g} and a dropout of "
        f"{untuned['dropout']:g}."
    )
    sections = [
        Section("The paper's claims", [claims_table(verdicts, in_console=True), HOW_JUDGED]),
        _inputs(result),
        _data(result),
        Section("The methods (Table 1)", [methods]),
        _forecasts(result),
        Section("Learning rates (Table 2)", [side_by_side(tuned, ROWS, "learning_rate")]),
        Section("Dropouts (Table 3)", [side_by_side(tuned, ROWS, "dropout")]),
        _convergence(result),
        _errors(result),
        _second(result),
    ]
    notes = [
        "The paper's protocol filters the whole record, and then chooses the inputs, splits and "
        "scores. The leak-free one chooses them from the training data, and scores the readings.",
        "A search trains on the start of the training data and is scored on the rest. Its choice "
        "is then trained on all of it, with the same seed.",
        "The swarms are a reconstruction from the paper's prose, and its data are private. So "
        "this does not show what the authors' code does on their stack.",
    ]
    answer = [sentence_on(verdicts, _over(other)) for other in (UNTUNED, "PSO", "ACO", LAST_VALUE)]
    title = "The ENSACO paper's study"
    return paper_report(title, result.settings, result.records, answer, sections, notes)


def _tables(result: EnsacoResult) -> dict[str, pd.DataFrame]:
    claims = judged(list(_claims(result)))
    return {"claims": claims, "scores": result.scores, "search": result.candidates}


ENSACO_PAPER = paper_study(plan_ensaco_paper, _report, _tables)
