"""The shifts by name, and chains of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tabgate.core.registry import Registry
from tabgate.data.splits import Split
from tabgate.errors import UsageError

NONE, SINGLE, PROJECT, UNSEEN_CLASS = "none", "single", "project", "unseen_class"
# As an argument, every column in turn for `single`, and every width for `project`.
EACH = "*"

Transform = Callable[..., Split | Sequence[Split]]
F = TypeVar("F", bound=Transform)


@dataclass(frozen=True)
class Shift:
    transform: Transform
    argument: Callable[[str], object] | None = None
    seeded: bool = False
    text_only: bool = False


@dataclass(frozen=True)
class Step:
    """One link of a chain such as `scaling+random:40`."""

    name: str
    shift: Shift
    arguments: tuple[object, ...]


SHIFTS = Registry[Shift]("shift")


def register_shift(
    name: str, *, argument: Callable[[str], object] | None = None, seeded: bool = False, text_only: bool = False
) -> Callable[[F], F]:
    """Add a shift, called as `transform(split)`.

    With `argument`, which reads the text after the colon, its value is passed second. A `seeded` shift also gets the
    case's `seed` by keyword. A `text_only` shift changes nothing that an estimator would see, so estimators skip it.
    """

    def register(transform: F) -> F:
        SHIFTS.add(name, Shift(transform, argument, seeded, text_only))
        return transform

    return register


@register_shift(NONE)
def _none(split: Split) -> Split:
    """Leave the rows as they are."""
    return split


def parse_shift(text: str) -> list[Step]:
    """The steps of a chain, without its `none`s."""
    links: list[str] = []
    for part in text.split("+"):
        # A column's name may hold a plus.
        if links and links[-1].lower().startswith(f"{SINGLE}:") and part.partition(":")[0].strip() not in SHIFTS:
            links[-1] += f"+{part}"
        else:
            links.append(part)
    steps = [_parse_step(link.strip()) for link in links]
    if steps[0].name == "omit":
        raise UsageError("omit follows a shift that removes features, as in most:40+omit")
    steps = [step for step in steps if step.name != NONE]
    if any(step.name == UNSEEN_CLASS for step in steps[1:]):
        raise UsageError("unseen_class takes the place of the split, so it comes first, as in unseen_class+scaling")
    return steps


def shift_name(steps: Sequence[Step]) -> str:
    return "+".join(":".join([step.name, *map(str, step.arguments)]) for step in steps) or NONE


def apply_shift(text: str, split: Split, seed: int) -> list[Split]:
    splits = [split]
    for step in parse_shift(text):
        keywords = {"seed": seed} if step.shift.seeded else {}
        outcomes = [step.shift.transform(each, *step.arguments, **keywords) for each in splits]
        splits = [each for outcome in outcomes for each in ([outcome] if isinstance(outcome, Split) else outcome)]
    return splits


def _parse_step(text: str) -> Step:
    written, colon, value = text.partition(":")
    name = SHIFTS.canonical(written)
    shift = SHIFTS[name]
    if shift.argument is None:
        if colon:
            raise UsageError(f"the shift {name} takes no argument, but got {value!r}")
        return Step(name, shift, ())
    if not (value := value or EACH * (name in (SINGLE, PROJECT))):
        raise UsageError(f"the shift {name} needs an argument, as in {name}:VALUE")
    try:
        return Step(name, shift, (shift.argument(value),))
    except ValueError as error:
        raise UsageError(f"the shift {text!r} has a bad argument: {error}") from None
