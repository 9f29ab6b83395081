"""A fitted model on disk, and its use on another record or on one that has grown."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fcjax import checkpoint
from fcjax.config import Settings
from fcjax.data.prepare import Scaling
from fcjax.data.record import Record
from fcjax.errors import UserError
from fcjax.forecast.calibrate import Calibration
from fcjax.forecast.issue import Fitted
from fcjax.models.registry import build
from fcjax.pipeline.job import Job, default_origin, horizon_steps
from fcjax.pipeline.source import Source

# The mean and spread of this many first readings tell one stack's record from another's.
SIGNATURE_ROWS = 16


def _signature(record: Record) -> list[float]:
    first = record.values[np.isfinite(record.values)][:SIGNATURE_ROWS]
    return [float(record.time_h[0]), float(first.mean()), float(first.std())]


def save_model(folder: Path, job: Job, fitted: Fitted, calibration: Calibration) -> None:
    record = job.record
    about = {
        "kind": "model",
        "model": job.model,
        "shape": job.shape,
        "hyperparameters": fitted.hyperparameters,
        "seed": fitted.seed,
        "scale": fitted.scaling.scale,
        "inputs": list(fitted.scaling.sensors.items()),  # a list, since their order matters
        "calibration": dataclasses.asdict(calibration),
        "target": record.target,
        "unit": record.unit,
        "step_h": record.step_h,
        "horizon_h": job.steps * record.step_h,
        "origin_h": job.origin_h,
        "signature": _signature(record),
        "simulated": record.simulated,
    }
    checkpoint.save_tree(folder, fitted.state, about)


@dataclass(frozen=True, eq=False)
class SavedModel:
    state: Any
    about: dict[str, Any]
    sha256: str

    def completed(self, settings: Settings) -> Settings:
        """The settings, with the model's own where the user set none."""
        about = self.about
        if settings["data.step_h"] not in (None, about["step_h"]):
            raise UserError(
                f"The saved model works in steps of {about['step_h']:g} h: unset data.step_h."
            )
        return {
            **settings,
            "model.name": about["model"],
            "data.step_h": about["step_h"],
            "data.target": settings["data.target"] or about["target"],
            "forecast.horizon_h": settings["forecast.horizon_h"] or about["horizon_h"],
        }

    def job(self, settings: Settings, source: Source) -> Job:
        about, whole = self.about, source.record()
        origin_h = default_origin(settings, whole, about["model"])
        same_stack = np.allclose(_signature(whole), about["signature"], rtol=1e-6, atol=0)
        if same_stack and origin_h < about["origin_h"]:
            if settings["forecast.origin_h"] or settings["forecast.train_fraction"]:
                raise UserError(
                    f"The model was trained on this record up to {about['origin_h']:g} h, so a "
                    f"forecast from {origin_h:g} h would have seen its future. Start later."
                )
            origin_h = min(about["origin_h"], whole.end_h)
        record = source.record(origin_h)
        steps = horizon_steps(record, settings["forecast.horizon_h"])
        return Job(settings, source, record, origin_h, steps, about["model"], about["shape"], {})

    def fitted_for(self, record: Record) -> tuple[Fitted, Calibration]:
        """The model, with its scale carried over to a stack of another size."""
        about, sensors = self.about, dict(self.about["inputs"])
        if (record.unit, record.step_h) != (about["unit"], about["step_h"]):
            raise UserError(
                f"The saved model forecasts {about['unit']} in steps of {about['step_h']:g} h, but "
                f"this record has {record.unit} in steps of {record.step_h:g} h."
            )
        if missing := [name for name in sensors if name not in record.sensors]:
            raise UserError(
                f"The saved model reads {', '.join(missing)}, which this record lacks or holds "
                "constant. Train with --config.features.most=0 for a model that needs no sensors."
            )
        sized = about["target"] in ("voltage", "power")
        ratio = abs(_signature(record)[1] / about["signature"][1]) if sized else 1.0
        scaling = Scaling(about["scale"] * ratio, sensors)
        forecaster = build(about["model"], about["step_h"], **about["shape"])
        fitted = Fitted(forecaster, about["hyperparameters"], self.state, scaling, about["seed"])
        return fitted, Calibration(**{**about["calibration"], "scale": scaling.scale})


def load_model(path: str | Path) -> SavedModel:
    """Opens a `model/` folder, or the workdir that holds one."""
    folder = Path(path).expanduser()
    folder = folder / "model" if (folder / "model").is_dir() else folder
    if not any((folder / name).exists() for name in ("manifest.json", "arrays")):
        raise UserError(f"There is no saved model at {path}. Give a run's model/ folder.")
    manifest = checkpoint.read_manifest(folder)
    if manifest["about"].get("kind") != "model":
        raise UserError(f"{path} is a search's checkpoint. Give the run's model/ folder.")
    return SavedModel(*checkpoint.load_tree(folder), manifest["sha256"])
