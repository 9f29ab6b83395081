"""The plot of how the estimate moved as the record grew."""

import numpy as np
from matplotlib.figure import Figure

from fcjax.ageing.life.prospects import prospects_of
from fcjax.ageing.status import Status
from fcjax.data.quantities import quoted_unit
from fcjax.report import style
from fcjax.report.content import Plot
from fcjax.studies.prognosis.outlook import Outlook


def weekly_plot(ahead: Outlook) -> list[Plot]:
    past, weeks = ahead.status.past, ahead.weekly
    if len(weeks) < 2:
        return []
    time_h, (factor, unit) = [week.schedule.as_of_h for week in weeks], quoted_unit(past)
    rates = [week.rates.irreversible.times(factor) for week in weeks]
    life = next((life for life in ahead.life if life.cell is None), None)

    def end_h(week: Status) -> float:
        assert life is not None
        # The same loss, since an earlier week may have been read at another load.
        limit = life.threshold + week.initial.value - ahead.status.initial.value
        left_h = np.median(prospects_of(week).hours(limit)[1])
        return week.age_h + left_h if 0 < left_h < np.inf else np.nan

    def draw(canvas: Figure) -> None:
        panels = canvas.subplots(1 + bool(life), sharex=True, squeeze=False)[:, 0]
        panels[0].vlines(time_h, [r.low for r in rates], [r.high for r in rates], color=style.BLUE)
        panels[0].plot(time_h, [rate.per_h for rate in rates], "o-", color=style.BLUE, lw=0.7)
        panels[0].set_title(style.label(f"Irreversible rate ({unit})", 60), loc="left")
        if life:
            panels[1].plot(time_h, list(map(end_h, weeks)), "o-", color=style.VERMILION, lw=0.7)
            panels[1].set_title(f"Expected age at end of life ({past.axis} under load)", loc="left")
            panels[1].set_ylim(0, None)
        style.time_axis(panels[-1], past, panels[0])

    caption = "What would have been said earlier, from the record until then. Bars span 90 %."
    return [Plot("weekly", caption, draw, past.simulated, 4.0)]
