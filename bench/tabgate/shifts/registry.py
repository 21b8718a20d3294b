"""`register_shift`, and the parsing and applying of chains such as `scaling+random:40`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tabgate.core.registry import Registry
from tabgate.data.splits.rows import Split
from tabgate.errors import UsageError

NO_SHIFT = "none"
# As an argument, this stands for each column, or each other value, in turn.
EACH = "*"

Transform = Callable[..., Split | Sequence[Split]]
F = TypeVar("F", bound=Transform)


@dataclass(frozen=True)
class Shift:
    """See `register_shift`."""

    transform: Transform
    argument: Callable[[str], object] | None = None
    seeded: bool = False
    text_only: bool = False
    per_column: bool = False
    each: Callable[[str], Iterable[object]] | None = None
    follows: str = ""
    holds_class_out: bool = False


@dataclass(frozen=True)
class ShiftStep:
    """One link of a chain such as `scaling+random:40`."""

    name: str
    shift: Shift
    arguments: tuple[object, ...]


SHIFTS = Registry[Shift]("shift")


def register_shift(
    name: str,
    *,
    argument: Callable[[str], object] | None = None,
    seeded: bool = False,
    text_only: bool = False,
    per_column: bool = False,
    each: Callable[[str], Iterable[object]] | None = None,
    follows: str = "",
    holds_class_out: bool = False,
) -> Callable[[F], F]:
    """Add a shift, called as `transform(split)`. It gives a new split, or several.

    Args:
        name: What a grid or `--bench-shift` takes.
        argument: Reads the text after the colon. Its value is passed second.
        seeded: The shift also gets the case's `seed`, by keyword.
        text_only: It changes nothing that an estimator would see, so estimators skip it.
        per_column: Its argument is a column's name. With none, a grid has a case for each column.
        each: `each(dataset)` gives the arguments that the bare name stands for in a grid.
        follows: A shift that it could come after, if it cannot come first.
        holds_class_out: A study tests such a case on a class that has no example, where a right answer is a fault.

    >>> import tabgate
    >>> from dataclasses import replace
    >>> @register_shift("times", argument=float)
    ... def times(split, factor):
    ...     return replace(split, test=replace(split.test, features=split.test.features * factor))
    >>> tabgate.evaluate("iris", "logreg-plain", shift="times:10").delta < -0.3
    True
    """

    def register(transform: F) -> F:
        shift = Shift(
            transform,
            argument=str.strip if per_column else argument,
            seeded=seeded,
            text_only=text_only,
            per_column=per_column,
            each=each,
            follows=follows,
            holds_class_out=holds_class_out,
        )
        SHIFTS.add(name, shift)
        return transform

    return register


@register_shift(NO_SHIFT)
def _none(split: Split) -> Split:
    """Leave the rows as they are."""
    return split


def parse_shift(text: str) -> list[ShiftStep]:
    """Return the steps of a chain, leaving out any `none`."""
    if text == NO_SHIFT:
        return []
    steps = [_parse_step(link.strip()) for link in _split_chain(text)]
    first = steps[0]
    if first.shift.follows:
        raise UsageError(f"{first.name} follows another shift, as in {first.shift.follows}+{first.name}")
    steps = [step for step in steps if step.name != NO_SHIFT]
    for step in steps[1:]:
        if step.shift.holds_class_out:
            example = f"{step.name}+{steps[0].name}"
            raise UsageError(f"{step.name} takes the place of the split, so it comes first, as in {example}")
    return steps


def first_shift(text: str) -> Shift | None:
    """Return the first shift of a chain, or None if it is not registered in this project."""
    name = text.partition("+")[0].partition(":")[0].strip()
    if name not in SHIFTS:
        return None
    return SHIFTS[name]


def shift_name(steps: Sequence[ShiftStep]) -> str:
    return "+".join(":".join([step.name, *map(str, step.arguments)]) for step in steps) or NO_SHIFT


def apply_shift(text: str, split: Split, seed: int) -> list[Split]:
    """Apply a shift, or a chain of them, and return the splits that it makes."""
    splits = [split]
    for step in parse_shift(text):
        keywords = {"seed": seed} if step.shift.seeded else {}
        outcomes = [step.shift.transform(each, *step.arguments, **keywords) for each in splits]
        splits = [each for outcome in outcomes for each in ([outcome] if isinstance(outcome, Split) else outcome)]
    return splits


def _split_chain(text: str) -> list[str]:
    """Split a chain at each `+` that is not part of a column's name."""
    links: list[str] = []
    for part in text.split("+"):
        previous = first_shift(links[-1]) if links else None
        if previous and previous.per_column and ":" in links[-1] and not first_shift(part):
            links[-1] += f"+{part}"
        else:
            links.append(part)
    return links


def _parse_step(text: str) -> ShiftStep:
    written, colon, value = text.partition(":")
    name = SHIFTS.canonical(written)
    shift = SHIFTS[name]
    if shift.argument is None:
        if colon:
            raise UsageError(f"the shift {name} takes no argument, but got {value!r}")
        return ShiftStep(name, shift, ())
    if value in ("", EACH) and (shift.per_column or shift.each):
        return ShiftStep(name, shift, (EACH,))
    if not value:
        raise UsageError(f"the shift {name} needs an argument, as in {name}:VALUE")
    try:
        return ShiftStep(name, shift, (shift.argument(value),))
    except ValueError as error:
        raise UsageError(f"the shift {text!r} has a bad argument: {error}") from None
