"""The section on the search: how it converged, and where the candidates went."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fcjax.data.quantities import counted, figure
from fcjax.forecast.tuning.search import Search
from fcjax.report import style
from fcjax.report.content import Plot, Section, Table

METHOD_NAMES = {"ensaco": "ENSACO", "aco": "ACO", "pso": "PSO", "random": "Random search"}


def _words(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _shown(value: object) -> str:
    return figure(value) if isinstance(value, float) else str(value)


def search_sentences(search: Search | None, model: str) -> list[str]:
    """What a search chose, and why."""
    if search is None or (best := search.best) is None:
        return []
    method, least = METHOD_NAMES.get(str(search.method), search.method), search.curve()[-1]
    chosen = ", ".join(f"{_words(name).lower()} {_shown(value)}" for name, value in best.items())
    why = "That candidate had the least error on the last part of the training data."
    if search.best_loss > least:
        why = (
            "That candidate and its neighbours did best together on the last part of the training "
            f"data. The single best had a loss {figure(100 * (1 - least / search.best_loss), 2)} % "
            "lower, but a lone best is mostly luck, which the next fit does not repeat."
        )
    return [
        f"{method} tuned the {model} with {counted(search.size, 'candidate')} in each of "
        f"{counted(search.done, 'generation')}, and chose: {chosen}.",
        why,
    ]


def search_section(search: Search | None, unit: str, simulated: bool) -> Section | None:
    """The best candidate, and plots of the search. None where no search found one."""
    if search is None or search.best is None:
        return None
    table, best = search.table(), search.best

    def draw_convergence(axes: Axes) -> None:
        generations = np.arange(1, search.done + 1)
        axes.step(generations, search.curve(), where="post", color=style.BLUE, label="Least so far")
        axes.axhline(search.best_loss, color=style.VERMILION, ls="--", label="Chosen")
        axes.set(xlabel="Generation", ylabel=style.label(f"Validation loss ({unit})"))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))

    def draw_candidates(axes: Axes) -> None:
        x, y = [*search.space, "loss"][:2]
        named = [name for name, side in search.space.items() if not side.is_numeric]
        shown = table.astype(dict.fromkeys(named, str))
        star = {name: str(value) if name in named else value for name, value in best.items()}
        dots = axes.scatter(
            shown[x], shown[y], c=table["generation"], s=12, cmap="viridis_r", rasterized=True
        )
        at = star[x], star.get(y, search.best_loss)
        axes.plot(*at, "*", ms=15, mec="white", color=style.VERMILION, label="Chosen")
        axes.set(xlabel=_words(x), ylabel=_words(y))
        for name, axis in ((x, axes.xaxis), (y, axes.yaxis)):
            if name in search.space and search.space[name].kind == "log":
                axes.set(**{f"{axis.axis_name}scale": "log"})
                style.plain_log_ticks(axis)
        axes.figure.colorbar(dots, label="Generation", ticks=MaxNLocator(integer=True))

    reused, pruned = table["reused"].sum(), (table["pruned"] & ~table["reused"]).sum()
    saved = f" Of those, {reused:,} repeated an earlier one and {pruned:,} were stopped early."
    text = (
        f"{METHOD_NAMES.get(str(search.method), search.method)} proposed "
        f"{counted(len(table), 'candidate')} in {counted(search.done, 'generation')}, and took "
        f"{float(search.state['seconds']):.0f} s.{saved if search.frugal else ''} Each was scored "
        "on the last part of the training data."
    )
    chosen = Table(
        ["Search", *map(_words, best), f"Validation loss ({unit})"],
        [[f"Chosen of {len(table):,}", *map(_shown, best.values()), figure(search.best_loss)]],
    )
    convergence = Plot("convergence", "How the search converged.", draw_convergence, simulated, 2.6)
    candidates = Plot("candidates", "Where the candidates went.", draw_candidates, simulated)
    return Section("The search", [text, chosen, convergence, candidates])
