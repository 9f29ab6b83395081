"""How figures look. The colours are Okabe and Ito's, which colour-blind readers can tell apart."""

from typing import Any

from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from fcjax.data.quantities import printable
from fcjax.data.record import Record

BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = (
    "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9",
)  # fmt: skip
MEASURED = "#555555"
COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, "#000000")
DASHES = ("-", "--", "-.", ":")

STYLE: Any = {
    "font.size": 9.5,
    "text.parse_math": False,  # a column may be named $x$
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "fcjax",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": "medium",
    "axes.formatter.useoffset": False,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "lines.linewidth": 1.4,
}


def label(text: object, most: int = 40) -> str:
    """Users' text, short enough for an axis."""
    shown = printable(text)
    return shown if len(shown) <= most else f"{shown[: most - 1]}…"


def target_label(record: Record) -> str:
    name = (
        record.target.capitalize()
        if record.target in ("voltage", "power", "current")
        else record.target
    )
    return label(
        name if record.unit in name and record.unit != name[0] else f"{name} ({record.unit})"
    )


def time_label(record: Record, name: str = "Time") -> str:
    return f"{name} ({record.axis})"


def time_axis(axes: Axes, record: Record, top: Axes | None = None) -> None:
    """Labels the log's clock. Dates, if it has any, go above the `top` panel."""
    stops = record.load_h.sum() < 0.999 * (record.end_h - record.time_h[0])
    axes.set(xlabel=time_label(record, "Clock time, with stops" if stops else "Time"))
    if record.began is not None:
        zero = dates.date2num(record.began)
        to_days_and_back: Any = (lambda h: zero + h / 24, lambda days: 24 * (days - zero))
        axis = (top or axes).secondary_xaxis("top", to_days_and_back).xaxis
        axis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=6))
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))


def legend_below(figure: Figure) -> None:
    """Puts the first panel's legend under the figure, in as many columns as fit."""
    handles, labels = figure.axes[0].get_legend_handles_labels()
    if handles:
        entry_inches = 0.55 + 0.062 * max(map(len, labels))
        columns = max(1, int(figure.get_figwidth() / entry_inches))
        figure.legend(handles, labels, loc="outside lower center", ncols=columns)


def plain_log_ticks(axis: Axis) -> None:
    """The usual labels of a log axis are mathtext, which STYLE turns off."""
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(ticker.NullFormatter())


def mark_recoveries(axes: Axes, hours: Any) -> None:
    if len(hours):
        # Ticks along the foot, so that hundreds of them do not hide the record.
        where = axes.get_xaxis_transform()
        axes.plot(
            hours, [0.02] * len(hours), "^", color=GREEN, ms=5, transform=where, label="Recovery"
        )
