"""The command: flags in, short errors out. JAX is imported only once the settings are sound."""

import io
import logging
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from absl import flags

from fcjax import __version__
from fcjax.config.catalogue import PRESETS, SETTINGS
from fcjax.config.resolve import read_setting, resolve
from fcjax.config.settings import Settings
from fcjax.data.quantities import printable
from fcjax.errors import UserError, suggestion
from fcjax.runtime.cores import usable_cores

USAGE = f"""fcjax {__version__} forecasts how PEM fuel cell stacks age.

usage: fcjax --config=PRESET [--config.KEY=VALUE ...] [--workdir=DIR]
  e.g. fcjax --config=prognosis --config.data.path=my_log.csv

PRESET is a config file, or one of: {", ".join(PRESETS)}.
DIR gets the outputs. Unset, it is runs/<preset>-<hash>, so the same command resumes.
"""
LOST_PROCESS = (
    "Another process of the cluster stopped, or cannot be reached. Start them all again with the "
    "same command to resume from the last checkpoint."
)


def _help() -> str:
    lines = []
    for key, setting in SETTINGS.items():
        default = "" if setting.default in (None, (), {}) else f" (default {setting.default})"
        lines.append(f"  {key:<24}{setting.meaning}{default}")
    return "\n".join([USAGE, "KEY is one of:", *lines])


def _parse(arguments: Sequence[str]) -> tuple[Any, dict[str, Any], str | None]:
    """The config's name, the changes to it, and the workdir."""
    values = flags.FlagValues()
    # Any --config.KEY is a flag, since a config file may register a model with keys of its own.
    typed = [text.lstrip("-").partition("=")[0] for text in arguments if text.startswith("-")]
    keys = {*SETTINGS, *(name[7:] for name in typed if name.startswith("config."))}
    for name in ("config", "workdir", *(f"config.{key}" for key in keys)):
        flags.DEFINE_string(name, None, "See --help.", flag_values=values)
    try:
        extra = values(["fcjax", *arguments])[1:]
    except flags.UnrecognizedFlagError as error:
        hint = suggestion(error.flagname, values).replace("mean ", "mean --")
        raise UserError(f"There is no flag --{error.flagname}.{hint} --help lists them.") from None
    except flags.Error as error:
        raise UserError(f"{error}. Write it as --config.KEY=VALUE.") from None
    if extra:
        raise UserError(
            f"{extra[0]!r} belongs to no flag. Give a log as --config.data.path=FILE, and quote a "
            "glob or a value with spaces."
        )
    if not values["config"].value:
        raise UserError(f"--config is missing.\n\n{USAGE}")
    changes = {
        key: values[f"config.{key}"].value for key in keys if values[f"config.{key}"].present
    }
    return values["config"].value, changes, values["workdir"].value or None


def _execute(name: str, changes: dict[str, str], settings: Settings, workdir: str | None) -> None:
    """Sets up JAX, runs the config called `name`, and prints its report."""
    from fcjax import api
    from fcjax.report.console import progress_bars, show_answer, show_rest
    from fcjax.runtime.devices import is_chief, use_all_cores, use_compile_cache

    # Orbax's chatter, and an unwritable compile cache, are not the user's concern. JAX's own
    # warnings are: one says that a GPU was passed over.
    logging.getLogger("absl").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", "Error (writing|reading) persistent compilation cache")
    use_all_cores(settings.runtime.devices)
    use_compile_cache()
    cluster = [settings[f"runtime.{key}"] for key in ("coordinator", "processes", "process")]
    if any(value is not None for value in cluster):
        from fcjax.runtime.cluster import join_cluster

        join_cluster(cluster[0] or "", *cluster[1:])
    shown = []

    def announce(report: Any) -> None:
        shown.append(report)
        show_answer(report)

    with progress_bars(quiet=not is_chief()) as progress:
        done = api.run(
            None, name, changes, workdir=workdir, under="runs", progress=progress, announce=announce
        )
    if done.workdir:
        if not shown:
            announce(done.report)
        show_rest(done.report, shown[0], done.workdir, done.summary["runtime"])


def _interrupt(number: int, frame: object) -> NoReturn:
    raise KeyboardInterrupt(number)


def main(arguments: Sequence[str]) -> int:
    """Runs the command and gives its exit status."""
    if {"--help", "-h", "--helpfull", "--version"} & set(arguments):
        print(__version__ if "--version" in arguments else _help())
        return 0
    settings = Settings()
    try:
        name, changes, workdir = _parse(arguments)
        if "jax" not in sys.modules and "device_count" not in os.environ.get("XLA_FLAGS", ""):
            # Before a config file runs, since its first array would leave JAX with one device.
            devices = read_setting("runtime.devices", changes.get("runtime.devices"))
            os.environ.setdefault("JAX_NUM_CPU_DEVICES", str(devices or usable_cores()))
        settings = resolve(name, changes)
        _execute(name, changes, settings, workdir)
    except (UserError, OSError) as error:
        message, status = str(error), 1
    except KeyboardInterrupt as interrupt:
        message = "Stopped. The same command resumes from the last checkpoint."
        status = 128 + (interrupt.args[0] if interrupt.args else signal.SIGINT)
    except Exception as error:
        if settings.get("runtime.coordinator") and "gloo" in str(error).lower():
            message, status = LOST_PROCESS, 1
        elif isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
            message, status = "Out of memory. Use a smaller model, batch or horizon.", 1
        else:
            raise
    else:
        return 0
    print(*map(printable, f"fcjax: {message}".split("\n")), sep="\n", file=sys.stderr)
    return status


def run() -> NoReturn:
    """The entry point: runs `main` on the command line, and exits with its status."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console may have no µ or ²
        sys.stdout.reconfigure(errors="backslashreplace")
    status = main(sys.argv[1:])
    if status and "jax" in sys.modules:
        # A normal exit would wait for computations in flight, and for the rest of a cluster.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
    sys.exit(status)


if __name__ == "__main__":
    run()
