"""The two protocols, and the one or two records that a paper's study runs on."""

from dataclasses import dataclass

from fcjax.config.resolve import without
from fcjax.config.settings import Settings
from fcjax.data.record import Record
from fcjax.errors import UserError
from fcjax.forecast.preparation import other_stacks
from fcjax.runtime.progress import Progress
from fcjax.studies.common.identity import Identity, identity_of
from fcjax.studies.common.same_data import fingerprint
from fcjax.studies.common.source import Inputs, LoadedData, read_source

# Both papers smooth the whole record before they split it. The first name says what that means.
PAPER, LEAK_FREE = PROTOCOLS = ("paper (sees its future)", "leak-free")
LAST_VALUE = "Last value"
# These describe the first log alone.
_OF_THE_FIRST = ("data.path", "data.simulator", "data.end_h", "data.exclude_h", "data.age_offset_h")


@dataclass(frozen=True, eq=False)
class Records:
    source: LoadedData
    first: Record
    second: Record | None
    files: tuple[str, ...]
    identity: Identity

    @property
    def both(self) -> list[Record]:
        return [self.first] if self.second is None else [self.first, self.second]

    @property
    def simulated(self) -> bool:
        return any(record.simulated for record in self.both)


def read_records(settings: Settings, data: Inputs, progress: Progress) -> Records:
    """The run's log, and the second one if `data.others` names it."""
    if len(settings.data.others) > 1:
        raise UserError("A paper's study takes one second record. Give data.others one log.")
    alone = without(settings, "data.others")
    source = read_source(alone, data, progress)
    first, second, files = source.record(), None, source.files
    for path in settings.data.others:
        other = read_source(without(alone, *_OF_THE_FIRST), path, progress)
        second, files = other.record(), (*files, *other.files)
        if not other_stacks([second], first, first.end_h):
            raise UserError(f"{path} repeats the first log. Give data.others another stack's.")
    contents = [fingerprint(record) for record in (first, second) if record is not None]
    return Records(source, first, second, files, identity_of(alone, data=contents))
