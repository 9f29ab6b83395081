"""How a study declares its settings and its presets. No JAX, so that a mistake is told at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar, cast

from fcjax.config.values import Reader

T = TypeVar("T")
Default = TypeVar("Default")


@dataclass
class Setting:
    read: Reader
    default: Any
    meaning: str
    key: str = ""

    def __get__(self, section: "Section | None", owner: type) -> Any:
        return self if section is None else section.values[self.key]


def setting(read: Reader[T], default: Default, meaning: str) -> T | Default:
    """An attribute of a Section, whose type is that which `read` gives. None is unset."""
    return cast(T, Setting(read, default, meaning))


class Section:
    """A typed view of the keys that share a prefix, as in `FleetSettings(settings).stacks`."""

    keys: ClassVar[dict[str, Setting]]
    prefix: ClassVar[str]

    def __init_subclass__(cls, prefix: str) -> None:
        own = {name: one for name, one in vars(cls).items() if isinstance(one, Setting)}
        for name, one in own.items():
            one.key = f"{prefix}.{name}"
        cls.prefix, cls.keys = prefix, {one.key: one for one in own.values()}

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = values

    def check(self, given: Sequence[str]) -> None:
        """Raises a UserError if the keys that the user has `given` contradict each other."""


@dataclass(frozen=True)
class Preset:
    """What `--config=NAME` stands for.

    Attributes:
        study: Where its Study is, as `module:NAME`. It is imported only when it runs.
        values: The settings that differ from their defaults.
        sections: The studies' sections that it reads, beside the shared ones.
        unread: The starts of the shared keys that it has no use for, and so refuses.
        read: Keys among those that it reads all the same.
        details: The keys in which its config file spells out its model and its swarm. They lapse
            if a flag chooses another.
    """

    study: str
    values: Mapping[str, Any] = field(default_factory=dict)
    sections: tuple[type[Section], ...] = ()
    unread: tuple[str, ...] = ()
    read: tuple[str, ...] = ()
    details: tuple[str, ...] = ()
