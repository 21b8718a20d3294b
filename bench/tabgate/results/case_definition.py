"""`Case` and `Axis`. A case is one point of a grid: a study, a model, and a value on each axis. It holds no data."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from tabgate.core.formatting import id_safe
from tabgate.core.registry import Registry, load_builtins, unknown_name_error
from tabgate.errors import UsageError, first_line
from tabgate.models.language.protocols import PROTOCOLS, Protocol
from tabgate.models.specs import ModelSpec
from tabgate.shifts.registry import first_shift
from tabgate.stats.metrics import METRICS

Role = Literal["main", "averaged", "compared", "apart"]
ROLES = ("main", "averaged", "compared", "apart")
LAST_PLACE = 1000
# Columns of results, arguments of `grid` and options, beside the attributes of a case.
RESERVED = frozenset(
    "case case_id model target renamed task verdict setting family seconds cost data engine label prediction score row "  # noqa: SIM905
    "full fixed for_estimators profile positive drop declare config golden dir update prune strict report flipped "
    "fresh resume plan budget shard layout out help n_examples n_test invalid_rate label_mass importance requests "
    "weights dtype scores provider fingerprint adapted reply mass invalid table version seeds folds no_values".split()
)


@dataclass(frozen=True)
class Axis:
    """A dimension of a grid, such as `shots`. It gets a pytest option, a part of case ids and a column in reports.

    Attributes:
        name: The argument of `grid`, the attribute of a case, and the column of results.
        default: At this value, the axis is left out of ids. So a new axis changes no id that exists.
        read: Checks a value, which may be text from the command line, and gives its one spelling. It raises a
            ValueError for a wrong one. It gives a number, a string, a bool or None.
        role: What reports do with results that differ in it. They are `averaged`, as over seeds; or `compared`, as if
            they were other models; or kept `apart`, as other questions. Each table places the `main` axes itself.
        applies: Whether it has an effect on a case. Where it has none, the case's values are collapsed into one.
        otherwise: Gives that one value, if it is not the default.
        seeded: Whether its value makes a case depend on the seed, which a case with no examples otherwise lacks.
        spell: Its part of an id, if that is not as in `order:default` or `rows256`.
        caption: Its value in the words of a report, as in `"up to {} test rows"`.
        always_named: Where a model was asked in several ways, reports name even the default.
        ranked: If not, results that are off the default stay out of the leaderboard.
        quick, full: Its value in a grid that does not set it, under that `--bench-profile`, if not the default.
        about: For the help of its option.
        option: The pytest option, if it is not `--bench-NAME`.
        place: Its place among the axes. Those that have none come last, by name.
    """

    name: str
    default: Any
    read: Callable[[Any], Any] = str
    role: Role = "apart"
    applies: Callable[["Case"], bool] | None = None
    otherwise: Callable[["Case"], Any] | None = None
    seeded: Callable[["Case"], bool] | None = None
    spell: Callable[[Any], str] | None = None
    caption: str = ""
    always_named: bool = False
    ranked: bool = True
    quick: Any = None
    full: Any = None
    about: str = ""
    option: str = ""
    place: int = LAST_PLACE

    @property
    def flag(self) -> str:
        return self.option or f"--bench-{self.name.replace('_', '-')}"

    def values(self, given: Any) -> list[Any]:
        """Parse one value or several into a list of distinct, canonical values."""
        if isinstance(given, set | frozenset):
            given = sorted(given, key=str)
        several = isinstance(given, Iterable) and not isinstance(given, str)
        return list(dict.fromkeys(map(self._value, given if several else [given])))

    def format_for_id(self, value: Any) -> str:
        if self.spell:
            return self.spell(value)
        return f"{self.name}:{value}" if isinstance(value, str) else f"{self.name}{value}"

    def in_words(self, value: Any) -> str:
        text = (self.caption or f"{self.name.replace('_', ' ')} {{}}").format(value)
        return text.replace("(s)", "" if value == 1 else "s")

    def _value(self, given: Any) -> Any:
        if given is None and self.default is None:
            return None
        try:
            value = self.read(given)
        except UsageError:
            raise
        except (ValueError, TypeError) as error:
            raise UsageError(f"{self.name} cannot be {given!r}: {first_line(error)}") from None
        if not isinstance(value, int | float | str | None) or value != value:
            raise UsageError(f"{self.name} cannot be {value!r}: a value is a number, a string, a bool or None")
        return value


AXES = Registry[Axis]("axis")
# These axes start every id, in this order, even at their defaults. The model's name goes before the shift.
ID_AXES = ("dataset", "serializer", "shots", "seed", "shift")


@dataclass(frozen=True, init=False, repr=False)
class Case:
    """Each axis is an attribute, as in `case.shots`, and a keyword argument.

    An estimator's case has no serializer, and one with nothing random in it has no seed. Only a tuned baseline's case
    has a `search`. `dataclasses.replace` gives a case with other values.

    >>> import tabgate
    >>> case = tabgate.evaluate("iris", "logreg-plain", shots=8).case
    >>> case.id, case.shots
    ('iris-shots8-seed864-logreg-plain-none', 8)
    """

    study: str
    model: ModelSpec
    # The axis values that differ from the default. A stored case may have axes that are not registered here.
    _values: Mapping[str, Any] = field(hash=False)

    def __init__(self, study: str, model: ModelSpec, **named: Any) -> None:
        values = dict(named.pop("_values", ()))
        for name, value in named.items():
            if name not in AXES.entries:
                raise TypeError(str(unknown_name_error("axis", name, AXES)))
            values[name] = value
            if value == AXES.entries[name].default:
                del values[name]
        if "dataset" not in values:
            raise TypeError("a case needs a dataset")
        vars(self).update(values, study=study, model=model, _values=values)

    if TYPE_CHECKING:

        def __getattr__(self, axis: str) -> Any: ...

    def __setstate__(self, state: dict[str, Any]) -> None:
        # In a new process, the class has yet to be given the defaults of the axes.
        load_builtins()
        vars(self).update(state)

    def __hash__(self) -> int:
        return hash((self.study, self.model, frozenset(self._values.items())))

    def __repr__(self) -> str:
        return f"<Case {self.study}[{self.id}]>"

    def changed(self, **axes: Any) -> "Case":
        return Case(self.study, self.model, _values=self._values, **axes)

    @property
    def axes(self) -> dict[str, Any]:
        """The value of each axis, by name."""
        return {name: axis.default for name, axis in AXES.entries.items()} | dict(self._values)

    @cached_property
    def settings(self) -> list[tuple[Axis, Any]]:
        """The (axis, value) pairs that differ from the default, other than the five that start the id."""
        names = (name for name, value in self._values.items() if name not in ID_AXES and value is not None)
        axes = sorted(map(axis_named, names), key=_order)
        return [(axis, self._values[axis.name]) for axis in axes]

    @property
    def holds_class_out(self) -> bool:
        shift = first_shift(self.shift)
        return shift is not None and shift.holds_class_out

    @cached_property
    def id(self) -> str:
        """As in `compas-feat_val-shots4-seed864-qwen3-1.7b-none`. The `settings` follow."""
        return id_safe(self._format_id(self.model.name).replace(",", "+").replace("=", ":"))

    @cached_property
    def key(self) -> str:
        """The id without the model's name. It identifies the case among one model's goldens in a study."""
        return self._format_id(None)

    @cached_property
    def but_for_the_seed(self) -> tuple[Any, ...]:
        """A key that is equal for the cases of one model that differ only in the seed."""
        settings = ((axis.name, value) for axis, value in self.settings)
        return self.study, self.dataset, self.serializer, self.shots, self.shift, *settings

    def columns(self) -> dict[str, Any]:
        """The case as the leading columns of a result table."""
        axes = self.axes
        before_the_model = {name: axes.pop(name) for name in ID_AXES[:-1]}
        model = {"model": self.model.name, "target": self.model.resolved, "renamed": self.model.renamed}
        return {"case_id": self.id, "study": self.study, **before_the_model, **model, **axes}

    @classmethod
    def from_columns(cls, columns: Mapping[str, Any]) -> "Case":
        """Rebuild a case from `columns()`. A missing axis gets its default, and an unknown one is kept if the id has
        it.
        """
        values = {}
        stored_id = columns.get("case_id", "")
        for name, value in columns.items():
            axis = AXES.entries.get(name)
            if (value != axis.default) if axis else (name not in NON_AXIS_COLUMNS and f"-{name}" in stored_id):
                values[name] = value
        reads_text = columns.get("serializer") is not None
        model = ModelSpec.restore(columns["model"], columns["target"], columns["renamed"], reads_text)
        case = cls(columns["study"], model, _values=values)
        if values.keys() - AXES.entries.keys():
            vars(case)["id"] = stored_id
        return case

    def _format_id(self, model: str | None) -> str:
        seed = None if self.seed is None else f"seed{self.seed}"
        parts = [self.dataset, self.serializer, f"shots{self.shots}", seed, model, self.shift]
        parts += [axis.format_for_id(value) for axis, value in self.settings]
        return "-".join(filter(None, parts))


NON_AXIS_COLUMNS = ("case_id", "study", "model", "target", "renamed")
OWN_ATTRIBUTES = frozenset(dir(Case))


def register_axis(axis: Axis) -> None:
    """Add an axis. It gets an argument of `grid`, an option, a part of ids and a column in results.

    What it does is up to a study's `prepare`, or to a protocol or provider, which read it from `problem.axes`.

    >>> import tabgate
    >>> register_axis(Axis("jitter", default=0.0, read=float, about="standard deviations"))
    >>> tabgate.evaluate("iris", "logreg-plain", jitter=0.5).case.id
    'iris-shotsall-seed864-logreg-plain-none-jitter0.5'
    """
    if not isinstance(axis, Axis):
        raise UsageError('register_axis takes a tabgate.Axis, as in register_axis(Axis("noise", 0.0, float))')
    if not re.fullmatch("[a-z][a-z0-9_]*", axis.name):
        raise UsageError(f"the axis name {axis.name!r} may hold only lower-case letters, digits and '_'")
    taken = AXES.entries.get(axis.name)
    if axis.name in RESERVED | OWN_ATTRIBUTES | {"study", *METRICS} or (taken and taken.place != axis.place):
        raise UsageError(f"the name {axis.name} is taken; give the axis another")
    if axis.role not in ROLES:
        raise unknown_name_error("role", axis.role, ROLES)
    AXES.add(axis.name, axis)
    AXES.entries = {each.name: each for each in sorted(AXES.entries.values(), key=_order)}
    # As in a dataclass, the class holds the defaults.
    setattr(Case, axis.name, axis.default)


def axis_named(name: str) -> Axis:
    """Return the axis of that name, or a stand-in for one that only a stored case knows."""
    return AXES.entries.get(name) or Axis(name, default=None)


def axes_with_role(*roles: Role) -> list[Axis]:
    return [axis for axis in AXES.entries.values() if axis.role in roles]


def has_effect(axis: Axis, case: Case) -> bool:
    """Whether the axis has an effect on the case."""
    return axis.applies is None or axis.applies(case)


def example_axes(case: Case) -> list[str]:
    """Return the axes that decide nothing but the case's examples. The seed may also decide its split or its shift."""
    seeded = [axis for axis in AXES.entries.values() if axis.name != "shots" and axis.seeded and axis.seeded(case)]
    return ["shots", "ratio", "order"] if seeded else ["shots", "ratio", "order", "seed"]


def parse_axis_values(name: str, values: Any) -> list[Any]:
    """Parse one value or several for the axis of that name."""
    if name not in AXES.entries:
        raise unknown_name_error("axis", name, AXES)
    return AXES.entries[name].values(values)


def _order(axis: Axis) -> tuple[int, str]:
    return axis.place, axis.name


def protocol_of(case: Case) -> Protocol | None:
    """None for a model that reads no text, and for a stored case whose protocol is not registered here."""
    return PROTOCOLS.entries.get(case.protocol) if reads_text(case) else None


def reads_text(case: Case) -> bool:
    """Whether the case's model is a language model."""
    return case.model.tags.reads_text
