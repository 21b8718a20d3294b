"""A chain of methods at work: what each is handed, and what is required of its answer."""

import traceback
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn, Protocol, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.data.splits import Rows
from tabgate.engines.calls import Generation
from tabgate.engines.pages import held_prompts
from tabgate.errors import ModelError, TabgateError, first_line
from tabgate.models.language.methods import Link
from tabgate.models.language.options import Regime
from tabgate.models.predictions import Predictions, Problem, checked, concatenate
from tabgate.prompts.templates import TEMPLATES

Examples = Rows | Sequence[Rows] | None
# Among a problem's test rows.
Places = NDArray[np.int64]


class Answerer(Protocol):
    """The end of a chain: the model, or a plan that only takes note of the questions."""

    regime: Regime
    planning: bool

    def predict(self, problem: Problem) -> Predictions: ...

    def write(self, problem: Problem, generation: Generation) -> list[str]: ...


class NeedsAnswers(BaseException):
    """Ends the plan of a case. It is no Exception, so that a method's own `except` lets it pass."""


class _Unanswered:
    """What an adaptive method is answered in a plan. It may hand that on, and any look at it ends the plan."""

    def _look(self, *anything: object) -> NoReturn:
        raise NeedsAnswers

    __getattr__ = __getitem__ = __iter__ = __len__ = __bool__ = __str__ = _look


@dataclass(frozen=True, eq=False)
class Ask:
    """The way to ask the model, as a method is given it. Every call goes through the cache, and keeps to the budget.

    >>> import tabgate
    >>> @tabgate.register_method("twice", adaptive=False)
    ... def twice(problem, ask):
    ...     return tabgate.Predictions.mean([ask(), ask(examples=problem.train.head(problem.shots))])
    """

    _problem: Problem
    _link: Link
    _rest: Sequence[Link]
    _answerer: Answerer

    @property
    def regime(self) -> Regime:
        """The options of the model's spec."""
        return self._answerer.regime

    def __call__(
        self,
        examples: Examples = None,
        rows: pd.DataFrame | None = None,
        *,
        template: str | None = None,
        seed: int | None = None,
    ) -> Predictions:
        """The model's predictions for some rows, in one batch. What is not given is as in the problem.

        Args:
            examples: One set for all rows, such as `problem.train.take(places)`, or a list with a set for each row.
            rows: Test rows, which keep their index. They may have other columns, such as an earlier answer.
            template: The name of another template.
            seed: Another seed gives another sample, from a model that has `regime=gen` and a temperature.
        """
        problem = self._changed(examples, rows, template, seed)
        predictions = replace(answer(problem, self._rest, self._answerer), rows=problem.test.index)
        return cast(Predictions, _Unanswered()) if self._must_not_see else predictions

    def write(
        self,
        template: str,
        examples: Examples = None,
        rows: pd.DataFrame | None = None,
        *,
        max_tokens: int = 64,
        temperature: float = 0.0,
        seed: int | None = None,
    ) -> list[str]:
        """A free text for each row, in reply to the template of that name. The other arguments are as for a call."""
        if examples is None and not TEMPLATES[template].shows_examples:
            examples = self._problem.examples.head(0)
        problem = self._changed(examples, rows, template, seed)
        generation = Generation(max_tokens, temperature, bool(self.regime.thinking), problem.seed)
        texts = self._answerer.write(problem, generation)
        return cast(list[str], _Unanswered()) if self._must_not_see else texts

    @property
    def _must_not_see(self) -> bool:
        return self._answerer.planning and self._link.method.adaptive

    def _changed(
        self, examples: Examples, rows: pd.DataFrame | None, template: str | None, seed: int | None
    ) -> Problem:
        problem = self._problem
        rows = problem.test if rows is None else rows
        if not isinstance(rows, pd.DataFrame):
            self._refuse(f"rows has to be a DataFrame such as problem.test, not a {type(rows).__name__}")
        if examples is None:
            examples = self._own_examples(rows) if problem.own_examples else problem.examples
        shared = isinstance(examples, Rows)
        sets: Any = [examples] if shared else examples
        if not isinstance(sets, list | tuple) or not all(isinstance(each, Rows) for each in sets):
            self._refuse("examples has to be labelled rows such as problem.train.take(places), or a list of such")
        if not shared and len(sets) != len(rows):
            self._refuse(f"it gives {len(sets):,} sets of examples for {len(rows):,} rows")
        for each in set(sets):
            self._check_labels(each)
        return replace(
            problem,
            examples=sets[0] if sets else problem.examples,
            own_examples=() if shared else tuple(sets),
            test=rows,
            template=TEMPLATES.canonical(template or problem.template),
            seed=problem.seed if seed is None else int(seed),
        )

    def _own_examples(self, rows: pd.DataFrame) -> list[Rows]:
        places = self._problem.test.index.get_indexer(rows.index)
        if (places < 0).any():
            self._refuse("each test row has its own examples here, so the rows have to keep the index of problem.test")
        return [self._problem.own_examples[place] for place in places.tolist()]

    def _check_labels(self, examples: Rows) -> None:
        classes = len(self._problem.description.classes)
        target = np.asarray(examples.target)
        if target.shape != (len(examples.features),):
            self._refuse(f"it gives {len(examples.features):,} examples, with labels of the shape {target.shape}")
        if classes and len(target) and not (target.dtype.kind in "iu" and 0 <= target.min() <= target.max() < classes):
            self._refuse(f"an example's label is the index of its class, a whole number from 0 to {classes - 1}")

    def _refuse(self, reason: str) -> NoReturn:
        raise ModelError(f"the method {self._link.name}: {reason}")


def answer(problem: Problem, links: Sequence[Link], answerer: Answerer) -> Predictions:
    """By the first of the methods, which asks the others."""
    if not len(problem.test):
        return undecided(problem)
    if not links:
        return answerer.predict(problem)
    batches = _batches(problem, by_examples=not links[0].method.batched)
    parts = [_by_the_method(part_of(problem, places), links[0], links[1:], answerer) for places in batches]
    return in_order(parts, batches)


def undecided(problem: Problem) -> Predictions:
    """The same answer for each row, with no class before another."""
    rows, classes = len(problem.test), len(problem.description.classes)
    scores = np.zeros(rows if classes == 2 else (rows, classes)) if classes else None
    return Predictions(np.zeros(rows), scores, prompts=[None] * rows, replies=[""] * rows)


def without_repeats(problem: Problem) -> list[Places]:
    """The places of its test rows, in batches that hold each row once. A shift may have made several of one."""
    return _batches(problem, by_examples=False)


def part_of(problem: Problem, places: Places) -> Problem:
    """With these test rows. It holds copies, so that a method cannot change the rows of another case."""
    own = [problem.own_examples[place] for place in places] if problem.own_examples else []
    copies = {examples: _copied(examples) for examples in own or [problem.examples]}
    return replace(
        problem,
        test=problem.test.iloc[places],
        train=None if problem.train is None else _copied(problem.train),
        examples=next(iter(copies.values())),
        own_examples=tuple(copies[examples] for examples in own) if len(copies) > 1 else (),
    )


def in_order(parts: list[Predictions], batches: list[Places]) -> Predictions:
    """The predictions for these batches, each in its row's place."""
    if len(parts) == 1:
        return parts[0]
    joined = concatenate(parts)
    order = np.argsort(np.concatenate(batches))
    arrays = {name: array[order] for name, array in joined.arrays().items()}
    prompts = held_prompts(joined.prompts[at] for at in order)
    replies = [joined.replies[at] for at in order]
    return Predictions.from_arrays(arrays, provenance=joined.provenance, prompts=prompts, replies=replies)


def _copied(rows: Rows) -> Rows:
    return Rows(rows.features.copy(deep=False), np.array(rows.target))


def _batches(problem: Problem, by_examples: bool) -> list[Places]:
    repeats = problem.test.groupby(level=0).cumcount().tolist()
    batches = defaultdict(list)
    for place, (repeat, examples) in enumerate(zip(repeats, problem.examples_by_row, strict=True)):
        batches[repeat, examples if by_examples else None].append(place)
    return [np.array(places) for places in batches.values()]


def _by_the_method(problem: Problem, link: Link, rest: Sequence[Link], answerer: Answerer) -> Predictions:
    name = f"the method {link.name}"
    expected = problem.test.index
    try:
        predictions = link.method.function(problem, Ask(problem, link, rest, answerer), *link.arguments)
    except TabgateError:
        raise
    except Exception as error:  # A method is a user's code.
        frames = traceback.extract_tb(error.__traceback__)
        own_file = frames[min(1, len(frames) - 1)].filename
        last = [frame for frame in frames if frame.filename == own_file][-1]
        place = f"{Path(last.filename).name}:{last.lineno}"
        raise ModelError(f"{name} failed: {type(error).__name__} at {place}: {first_line(error)}") from error
    if isinstance(predictions, _Unanswered):
        return undecided(problem)
    if not isinstance(predictions, Predictions):
        advice = "return what ask gives, or build them with Predictions.from_logprobs or Predictions.mean"
        raise ModelError(f"{name} gives a {type(predictions).__name__}, and no tabgate.Predictions; {advice}")
    if not problem.test.index.equals(expected):
        raise ModelError(f"{name} has changed which rows problem.test holds; work on a copy")
    predictions = checked(predictions, problem, name)
    if predictions.rows is not None and not predictions.rows.equals(expected):
        raise ModelError(f"{name} gives predictions for other rows than problem.test, or in another order")
    return predictions
