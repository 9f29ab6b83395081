"""Runs the experiments whose code or data have changed, and writes their tables into docs/.

    make results [ARGS="[NAME ...] [--dry-run] [--force]"]

A page shows a table between `<!-- table: EXPERIMENT.TABLE -->` and `<!-- end -->`. FCJAX_DATA names
the folder of real records. A stopped run resumes, unless what it had loaded has changed.
"""

import argparse
import ast
import hashlib
import importlib.util
import io
import json
import os
import re
import shutil
import subprocess
import sys
import time
import tokenize
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


class Experiment(NamedTuple):
    command: str  # a script of this folder and its flags. {data} is the folder of real records
    minutes: int  # roughly, on two cores
    data: tuple[str, ...] = ()  # globs of all that it reads in that folder
    needs: tuple[str, ...] = ()  # optional packages, without which its tables would lack a peer
    files: tuple[str, ...] = ()  # what it reads in the repository, beside modules


FC1, PHM, ZSW = "phm2014/FC1_hourly.csv", "phm2014/FC?_hourly.csv", "zsw/voltage_at_221A.csv"
HUST, TJU, CALCE = "fleets/hust.csv", "fleets/tju_nca.csv", "fleets/calce.csv"
ELECTROLYSER = "benches/alkaline_electrolyser.csv.gz"
CURVES = "phm2014/polarisation/*", "phm2014/impedance.csv", "zsw/polarisation.csv"

# The README's come first, and the longest last.
EXPERIMENTS = {
    "benchmark": Experiment(
        "benchmark.py",
        25,
        (PHM, ZSW, HUST, TJU, CALCE),
        ("chronos", "statsforecast", "timesfm"),
        ("experiments/real_records.toml",),
    ),
    "fuel_cell_lives": Experiment(
        "learn_priors.py --only fuel_cell", 15, (PHM, ZSW, "pem_cells/*.csv")
    ),
    "ensaco_paper": Experiment("papers.py --only ensaco", 20, (PHM,)),
    "transformer_paper": Experiment("papers.py --only transformer", 6, (PHM,)),
    "main_job": Experiment("main_job.py", 6, (PHM,)),
    "swarm_functions": Experiment("swarm_functions.py", 1),
    "phm_challenge": Experiment("phm_challenge.py", 1, (PHM, "phm2014/FC2_6min.csv")),
    "electrolyser": Experiment("health_checks.py --only electrolyser", 1, (ELECTROLYSER,)),
    "life_coverage": Experiment("life_coverage.py", 2),
    "rate_coverage": Experiment("rate_coverage.py", 10, (PHM, ZSW)),
    "disturbances": Experiment("disturbances.py", 3),
    "decisions": Experiment("decisions.py", 10),
    "vehicles": Experiment("vehicles.py", 10),
    "curves": Experiment("curves.py", 4, CURVES),
    "duty": Experiment("duty.py", 10, ("pem_cells/ecsa.csv", "stresses/*.csv")),
    "fleets": Experiment("fleets.py --only lives pairs phm", 6, (PHM, HUST, TJU)),
    "own_network": Experiment("own_network.py", 10, (PHM, HUST, ELECTROLYSER), ("chronos",)),
    "mask": Experiment("zero_shot.py --only mask", 3, (PHM,)),
    "fine_tuning": Experiment("zero_shot.py --only tuning", 8, (PHM, HUST, TJU)),
    "forecast_speed": Experiment("zero_shot.py --only speed", 3, (PHM,), ("chronos",)),
    "fleet_speed": Experiment("fleets.py --only scale", 4),
    "read_speed": Experiment("read_speed.py --full", 8),
    "device": Experiment("device.py", 3),
    "speed": Experiment(
        f"speed.py --resume --log {{data}}/{FC1} --cells {{data}}/{HUST}",
        40,
        (FC1, HUST),
        ("torch", "optuna", "reservoirpy"),
    ),
    "other_lives": Experiment(
        "learn_priors.py --only general", 75, ("fleets/*.csv", "stresses/*.csv")
    ),
}
BLOCK = re.compile(r"^(<!-- table: (\S+) -->\n)(?:(?!<!-- ).*\n)*(<!-- end -->)", re.M)


class Failure(Exception):
    """An experiment gave no tables. The others still run."""


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def without_comments(source: str) -> str:
    """Nor docstrings, nor blank lines. By line, since `ast.unparse` differs between Pythons."""
    lines = source.split("\n")
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type == tokenize.COMMENT:
            row, column = token.start
            lines[row - 1] = lines[row - 1][:column].rstrip()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Expr) and isinstance(getattr(node.value, "value", None), str):
            for row in range(node.lineno - 1, node.end_lineno):
                lines[row] = ""
    return "\n".join(filter(None, lines))


def file_digest(path: Path) -> str:
    """No figure changes with a checkout's line ends, a release's number or a comment."""
    content = re.sub(rb"(?m)^__version__ = .*", b"", path.read_bytes().replace(b"\r\n", b"\n"))
    if path.suffix == ".py":
        content = without_comments(content.decode()).encode()
    return hashlib.sha256(content).hexdigest()


def write_whole(path: Path, text: str) -> None:
    draft = path.with_name(f"{path.name}.part")
    draft.write_text(text, "utf-8", newline="\n")
    draft.replace(path)


def read_json(path: Path) -> dict:
    return json.loads(path.read_text("utf-8")) if path.exists() else {}


@dataclass(frozen=True)
class Runner:
    root: Path
    experiments: dict[str, Experiment]
    data: Path | None

    @property
    def ledger(self) -> Path:
        return self.root / "experiments" / "digests.json"

    def pages(self) -> dict[Path, str]:
        return {page: page.read_text("utf-8") for page in sorted(self.root.glob("docs/*.md"))}

    def shown(self, name: str) -> set[str]:
        """The experiment's tables that the manual has a place for."""
        found = (m[2] for text in self.pages().values() for m in BLOCK.finditer(text))
        return {table for table in found if table.startswith(f"{name}.")}

    def sources(self) -> dict[str, str]:
        """The digest of each file that an experiment may depend on."""
        files = (at for top in ("fcjax", "experiments") for at in (self.root / top).rglob("*.*"))
        return {
            at.relative_to(self.root).as_posix(): file_digest(at)
            for at in files
            if at.suffix in (".py", ".json", ".npz", ".html", ".toml")
        }

    def code_digest(self, name: str, modules: Iterable[str], sources: dict[str, str]) -> str:
        """Of the command, its script and `modules`, and the weights and priors beside those."""
        one = self.experiments[name]
        files = {f"experiments/{one.command.split()[0]}", *one.files, *modules}
        for file in sources:
            if file.startswith("fcjax/") and not file.endswith(".py"):
                packages = (f"{at.as_posix()}/__init__.py" for at in Path(file).parents)
                if next(filter(sources.get, packages), None) in files:
                    files.add(file)
        return digest([one.command, {file: sources.get(file) for file in files}])

    def data_digest(self, name: str) -> str:
        found = {}
        for pattern in self.experiments[name].data:
            for at in self.data.glob(pattern) if self.data else ():
                found[at.relative_to(self.data).as_posix()] = file_digest(at)
        return digest(found)

    def why_stale(self, name: str, sources: dict[str, str]) -> str | None:
        """With no folder of records, the code alone decides."""
        if not (then := read_json(self.ledger).get(name)):
            return "has not run"
        if then["code"] != self.code_digest(name, then["modules"].split(), sources):
            return "its code has changed"
        if self.data and then["data"] != self.data_digest(name):
            return "its data have changed"
        return None

    def lacks(self, name: str) -> str:
        one = self.experiments[name]
        if packages := [each for each in one.needs if not importlib.util.find_spec(each)]:
            return f'needs {", ".join(packages)}: pip install ".[bench,peers]"'
        absent = [each for each in one.data if not (self.data and any(self.data.glob(each)))]
        return f"needs {', '.join(absent)} in FCJAX_DATA" if absent else ""

    def run(self, name: str, afresh: bool = False) -> None:
        """Runs one experiment, writes its tables, and only then records its digests."""
        if lacking := self.lacks(name):
            raise Failure(lacking)
        folder, sources = self.root / "runs" / "results" / name, self.sources()
        log, data = folder / "loaded.txt", self.data_digest(name)

        def loaded() -> list[str]:
            return sorted(set(log.read_text("utf-8").split())) if log.exists() else []

        # A resumed run loads less, so the log goes on from the runs before it.
        began = read_json(folder / "began.json")
        state = {"command": self.experiments[name].command, "data": data}
        if afresh or not (
            began.get("state") == state
            and self.code_digest(name, loaded(), began["sources"])
            == self.code_digest(name, loaded(), sources)
        ):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.rmtree(folder / "work" / "tables", ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(folder / "began.json", json.dumps({"state": state, "sources": sources}))

        script, *flags = (word.format(data=self.data) for word in state["command"].split())
        noting = {"RESULTS_LOADED": str(log), "RESULTS_ROOT": str(self.root)}
        self.call(script, [*flags, "--out", str(folder / "work")], noting)
        self.write_tables(name, folder / "work" / "tables")
        code = self.code_digest(name, loaded(), sources)
        entry = {"code": code, "data": data, "modules": " ".join(loaded())}
        ledger = read_json(self.ledger) | {name: entry}
        write_whole(self.ledger, json.dumps(ledger, indent=1, sort_keys=True) + "\n")

    def call(self, script: str, flags: list[str], noting: dict[str, str]) -> None:
        startup = Path(__file__).resolve().with_name("startup") if noting else None
        paths = filter(None, [startup, self.root, os.environ.get("PYTHONPATH")])
        env = os.environ | noting | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
        env["FCJAX_DATA"] = str(self.data or "")
        command = [sys.executable, self.root / "experiments" / script, *flags]
        if status := subprocess.run(command, cwd=self.root, env=env).returncode:
            raise Failure(f"{script} ended with status {status}")

    def write_tables(self, name: str, folder: Path) -> None:
        """All of an experiment's tables, or none."""
        tables = {f"{name}.{at.stem}": at.read_text("utf-8") for at in folder.glob("*.md")}
        if missing := sorted(self.shown(name) - tables.keys()):
            raise Failure(f"gave no table {', '.join(missing)}")

        def filled(block: re.Match) -> str:
            return f"{block[1]}\n{tables[block[2]]}\n{block[3]}" if block[2] in tables else block[0]

        for page, text in self.pages().items():
            if (new := BLOCK.sub(filled, text)) != text:
                write_whole(page, new)

    def main(self, words: list[str]) -> int:
        parser = argparse.ArgumentParser(
            description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        known = [*self.experiments, "reference"]
        parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
        parser.add_argument("--dry-run", action="store_true", help="only list what is stale")
        parser.add_argument("--force", action="store_true", help="run afresh, stale or not")
        asked = parser.parse_intermixed_args(words)
        if unknown := [name for name in asked.names if name not in known]:
            parser.error(f"no experiment is called {unknown[0]}. There are {', '.join(known)}")
        names, sources, due = dict.fromkeys(asked.names or known), self.sources(), []
        for name in (name for name in names if name in self.experiments):
            why = "forced" if asked.force else self.why_stale(name, sources)
            if not self.shown(name):
                print(f"{name:<26}no page has a place for its tables")
            elif why:
                due.append(name)
                why = "; ".join(filter(None, [why, self.lacks(name)]))
                print(f"{name:<18}{self.experiments[name].minutes:>2} min  {why}")
            else:
                print(f"{name:<26}up to date")
        minutes = sum(self.experiments[name].minutes for name in due)
        print(f"{len(due)} to run, in roughly {minutes} min on two cores.", flush=True)
        if asked.dry_run:
            return 0
        # It measures nothing and writes its own pages, so it needs no digest.
        if "reference" in names and (self.root / "experiments" / "reference.py").exists():
            due.insert(0, "reference")
        failures = []
        for name in due:
            began = time.monotonic()
            print(f"\n{name}", flush=True)
            try:
                if name == "reference":
                    self.call("reference.py", [], {})
                else:
                    self.run(name, asked.force)
                print(f"{name} took {(time.monotonic() - began) / 60:.1f} min.", flush=True)
            except Failure as failure:
                failures.append(f"{name} is not written: {failure}.")
        for line in failures:
            print(line, file=sys.stderr)
        return int(bool(failures))


if __name__ == "__main__":
    given = os.environ.get("FCJAX_DATA")
    data = Path(given).expanduser().resolve() if given else None
    try:
        sys.exit(Runner(Path(__file__).resolve().parents[1], EXPERIMENTS, data).main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit("Stopped. The same command resumes.")
