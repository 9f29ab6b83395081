"""The command: flags in, short errors out. JAX is imported only once the settings are sound."""

import gc
import io
import logging
import os
import signal
import sys
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from fcjax import __version__
from fcjax.config.catalogue import PRESETS, SETTINGS, keys_of
from fcjax.config.resolve import load_config, read_setting, resolve
from fcjax.config.settings import Settings
from fcjax.data.quantities import printable
from fcjax.errors import UserError
from fcjax.runtime.cores import usable_cores

WIDTH = 80
USAGE = "usage: fcjax PRESET [LOG] [--KEY=VALUE ...] [--workdir=DIR]"
HELP = f"""fcjax {__version__} forecasts how PEM fuel cell stacks age.

{USAGE}

  fcjax inspect my_log.csv                          what is read from a log
  fcjax prognosis my_log.csv --life.target_h=5000   its rate, life and verdict
  fcjax fleet logs/                                 many stacks, compared
  fcjax prognosis --help                            the keys of one preset

PRESET is a config file, or one of:
{textwrap.fill(", ".join(PRESETS), WIDTH, initial_indent="  ", subsequent_indent="  ")}
LOG is a file, a folder or a quoted glob. Unset, it is a simulated stack.
DIR gets the outputs. Unset, it is runs/<preset>-<hash>, so a rerun resumes.

Also: fcjax --config=PRESET --config.data.path=LOG --config.KEY=VALUE
--helpfull lists the keys of all presets, and --version gives the version."""
ASKS_FOR_HELP = {"--help", "-h", "--helpfull"}
LOST_PROCESS = (
    "Another process of the cluster stopped, or cannot be reached. Start them all again with the "
    "same command to resume from the last checkpoint."
)


def _help(arguments: Sequence[str]) -> str:
    """One screen on the command or, if the arguments name a preset, that preset's keys."""
    name, *_ = _parse([text for text in arguments if text not in ASKS_FOR_HELP])
    if not name and "--helpfull" not in arguments:
        return HELP
    preset = load_config(name).preset if name else None
    lines = [USAGE.replace("PRESET", printable(name or "PRESET")), "", "KEY is one of:"]
    for key in keys_of(preset) if preset else SETTINGS:
        setting = SETTINGS[key]
        value = PRESETS[preset].values.get(key, setting.default) if preset else setting.default
        default = "" if value in (None, (), {}) else f" (default {value})"
        line = f"  {key:<23} {setting.meaning}{default}"
        lines.append(textwrap.fill(line, WIDTH, subsequent_indent=26 * " "))
    return "\n".join(lines)


def _parse(arguments: Sequence[str]) -> tuple[str, dict[str, str], str | None]:
    """The config's name, the changes to it, and the workdir. `resolve` checks the keys."""
    flags, words, rest = {}, list[str](), iter(arguments)
    for text in rest:
        if text == "--":
            words += rest
        elif not text.startswith("-"):
            words.append(text)
        else:
            flag, equals, value = text.partition("=")
            if not equals and (value := next(rest, "--")).startswith("--"):
                raise UserError(f"{flag} has no value. Write it as {flag}=VALUE.")
            flags[flag.lstrip("-").removeprefix("config.")] = value
    for key in ("config", "data.path"):
        if words and key not in flags:
            flags[key] = words.pop(0)
    if words:
        raise UserError(
            f"{words[0]!r} belongs to no flag. Give one log, folder or glob, and quote a glob or "
            "a value with spaces."
        )
    name, workdir = flags.pop("config", ""), flags.pop("workdir", None)
    return name, flags, workdir or None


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
    settings = Settings()
    try:
        if "--version" in arguments or ASKS_FOR_HELP & set(arguments):
            print(__version__ if "--version" in arguments else _help(arguments), flush=True)
            return 0
        name, changes, workdir = _parse(arguments)
        if not name:
            raise UserError(f"The preset is missing. --help lists them.\n{USAGE}")
        if "jax" not in sys.modules and "device_count" not in os.environ.get("XLA_FLAGS", ""):
            # Before a config file runs, since its first array would leave JAX with one device.
            devices = read_setting("runtime.devices", changes.get("runtime.devices"))
            os.environ.setdefault("JAX_NUM_CPU_DEVICES", str(devices or usable_cores()))
        settings = resolve(name, changes)
        _execute(name, changes, settings, workdir)
    except BrokenPipeError:  # the reader has all it wants, and Python would complain on exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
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
    gc.freeze()  # or Python would search every object for cycles, only to exit
    sys.exit(status)


if __name__ == "__main__":
    run()
