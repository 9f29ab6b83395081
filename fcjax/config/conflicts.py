"""Settings that a run would not read, or that contradict each other."""

from typing import Any

from fcjax.config.presets import PRESETS, READ, UNREAD, WITH_CURVES, WITH_DUTIES
from fcjax.config.schema import setting_named
from fcjax.errors import UserError
from fcjax.models.registry import settings_of

# Every key of the schema, such as "data.path", and "preset".
Settings = dict[str, Any]

MOST_CANDIDATES = 1_000_000


def asked(settings: Settings, *sections: str) -> list[str]:
    """The keys that start so, and whose values are the user's rather than the preset's."""
    own = PRESETS[settings["preset"]]
    keys = [key for key in settings if key.startswith(sections)]
    return [key for key in keys if settings[key] != own.get(key, setting_named(key).default)]


def model_settings(settings: Settings) -> dict[str, Any]:
    """The `model.*` values that were set, other than the model's name and path."""
    keys = [key for key in asked(settings, "model.") if key not in ("model.name", "model.path")]
    return {key.removeprefix("model."): settings[key] for key in keys}


def losses_percent(settings: Settings) -> tuple[float, ...]:
    """Those at which life ends. With no threshold of any kind, it ends at 10 %."""
    has_other = settings["life.threshold"] or settings["life.cell_threshold"] is not None
    return settings["life.loss_percent"] or (() if has_other else (10.0,))


def plans_a_duty(settings: Settings) -> bool:
    return bool(
        asked(settings, "duty.profiles", "duty.table", "duty.hotter_k", "duty.starts_times")
    )


def _check_duty(settings: Settings) -> None:
    kind, named, keys = settings["preset"], settings["duty.stresses"], asked(settings, "duty.")
    if keys and kind not in WITH_DUTIES:
        raise UserError(f"{keys[0]} needs one of the presets {', '.join(WITH_DUTIES)}.")
    if keys and kind != "duty" and not plans_a_duty(settings):
        raise UserError(f"{keys[0]} needs a planned duty, such as duty.profiles or duty.hotter_k.")
    if settings["duty.table"] and settings["duty.profiles"]:
        raise UserError("duty.table takes the place of duty.profiles. Unset one.")
    if named and (keys := asked(settings, "duty.starts_times", "duty.rated_current")):
        raise UserError(
            f"{keys[0]} is for the causes that a log's load gives. Unset duty.stresses."
        )
    if len(set(named)) < len(named):
        raise UserError("duty.stresses names a column twice. Keep one.")


def check_together(settings: Settings) -> None:
    name, kind = settings["model.name"], settings["preset"]
    if (kind == "apply") != bool(settings["model.path"]):
        raise UserError(
            "The apply preset needs model.path, and no other preset takes it. They take a "
            "fine-tuned model as model.weights."
        )
    if kind not in WITH_CURVES and (keys := asked(settings, "polarisation.")):
        raise UserError(f"{keys[0]} needs one of the presets {', '.join(WITH_CURVES)}.")
    if kind in UNREAD and kind != "apply":
        for key in asked(
            settings, "plan.", "data.cell_groups", *["data.changes"] * (kind != "fleet")
        ):
            raise UserError(f"{key} needs --config=prognosis.")
    _check_duty(settings)
    for own in ("sweep", "benchmark", "fleet", "finetune"):
        if (
            kind != own
            and (own, kind) != ("fleet", "duty")
            and (keys := asked(settings, f"{own}."))
        ):
            raise UserError(f"{keys[0]} needs --config={own}.")
    for key in asked(settings, *UNREAD.get(kind, ())):
        if key not in READ.get(kind, ()):
            raise UserError(f"The {kind} preset would not read {key}. Unset it.")
    for key in model_settings(settings):
        if kind not in ("sweep", *READ) and key not in settings_of(name):
            raise UserError(
                f"The {name} model has no setting model.{key}. "
                f"It takes: {', '.join(settings_of(name)) or 'none'}."
            )
    if len(keys := asked(settings, "data.path", "data.simulator", "sweep.records")) > 1:
        raise UserError(f"{keys[0]} and {keys[1]} both choose the data. Unset one.")
    if (settings["search.ants"] or 1) * (settings["search.generations"] or 1) > MOST_CANDIDATES:
        raise UserError(f"search.ants × search.generations may be at most {MOST_CANDIDATES:,}.")
