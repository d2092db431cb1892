"""What is wrong with a runcard, and where."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from n3fit.errors import InputError

#: The way to a value: keys, and positions in lists counted from 0.
KeyPath: TypeAlias = tuple[str | int, ...]

_PLACES_SHOWN = 3


@dataclass(frozen=True)
class Mistake:
    """One thing to mend. The message holds the remedy."""

    path: KeyPath
    message: str
    line: int | None = None

    @property
    def key(self) -> str:
        """The path as users read it, such as ``fitting.basis[0].fl``."""
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)
        return "".join(steps).removeprefix(".")

    @property
    def place(self) -> str:
        return ", ".join(filter(None, [f"line {self.line}" if self.line else "", self.key]))

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


class RuncardError(InputError):
    """Everything that is wrong with one runcard."""

    def __init__(self, source: str, problems: Iterable[Mistake]) -> None:
        self.source = source
        self.problems = sorted(problems, key=lambda mistake: mistake.line or 0)
        super().__init__(source, self.problems)

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return f"{self.source}: {self.problems[0]}"
        # The same mistake in sixty list entries must not bury the others.
        repeats: dict[tuple[KeyPath, str], list[Mistake]] = defaultdict(list)
        for mistake in self.problems:
            keys = tuple(step for step in mistake.path if isinstance(step, str))
            repeats[keys, mistake.message].append(mistake)
        lines = [f"{self.source} has {len(self.problems)} problems:"]
        for first, *others in repeats.values():
            lines.append(f"  {first}{_also_at(others)}")
        return "\n".join(lines)


def _also_at(mistakes: list[Mistake]) -> str:
    if not mistakes:
        return ""
    places = [f"line {each.line}" if each.line else each.key for each in mistakes[:_PLACES_SHOWN]]
    unshown = len(mistakes) - len(places)
    return f" (Also {', '.join(places)}{f' and {unshown} more' if unshown else ''}.)"
