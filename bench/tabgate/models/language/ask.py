"""Runs a chain of methods. Each method gets an `Ask`, with which it calls the next method or the model."""

import traceback
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn, Protocol, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tabgate.data.splits.rows import Rows
from tabgate.engines.batching import collect_prompts
from tabgate.engines.interface import Generation
from tabgate.errors import ModelError, TabgateError, first_line
from tabgate.models.language.methods import ChainStep
from tabgate.models.language_options import Regime
from tabgate.models.predictions import Predictions, Problem, concatenate_predictions, validate_predictions
from tabgate.prompts.serializers import SERIALIZERS
from tabgate.prompts.templates import TEMPLATES

Examples = Rows | Sequence[Rows] | None
# Positions among a problem's test rows.
Positions = NDArray[np.int64]


class Answerer(Protocol):
    """The end of a chain: the model itself, or a planner that only records the questions."""

    regime: Regime
    planning: bool

    def predict(self, problem: Problem) -> Predictions: ...

    def write(self, problem: Problem, generation: Generation) -> list[str]: ...


class NeedsAnswers(BaseException):
    """Ends the planning of a case. It is not an `Exception`, so a method's own `except` cannot catch it."""


class _PlannedAnswer:
    """Stands in for an answer while an adaptive method is planned. Any use of it raises `NeedsAnswers`."""

    def _look(self, *anything: object) -> NoReturn:
        raise NeedsAnswers

    __getattr__ = __getitem__ = __iter__ = __len__ = __bool__ = __str__ = _look


@dataclass(frozen=True, eq=False)
class Ask:
    """What a method calls to ask the model. Every call goes through the cache, and stays within the budget.

    >>> import tabgate
    >>> @tabgate.register_method("twice", adaptive=False)
    ... def twice(problem, ask):
    ...     return tabgate.Predictions.mean([ask(), ask(examples=problem.train.head(problem.shots))])
    """

    _problem: Problem
    _link: ChainStep
    _rest: Sequence[ChainStep]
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
        serializer: str | None = None,
        seed: int | None = None,
    ) -> Predictions:
        """The model's predictions for some rows, in one batch. What is not given is as in the problem.

        Args:
            examples: One set for all rows, such as `problem.train.take(places)`, or a list with a set for each row.
            rows: Test rows, which keep their index. They may have other columns, such as an earlier answer.
            template: The name of another template.
            serializer: The name of another serializer.
            seed: Another seed gives another sample, from a model that has `regime=gen` and a temperature.
        """
        problem = self._changed(examples, rows, template, seed)
        if serializer:
            problem = replace(problem, serializer=SERIALIZERS.canonical(serializer))
        predictions = replace(run_chain(problem, self._rest, self._answerer), rows=problem.test.index)
        return cast(Predictions, _PlannedAnswer()) if self._must_not_see else predictions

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
        return cast(list[str], _PlannedAnswer()) if self._must_not_see else texts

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


def run_chain(problem: Problem, links: Sequence[ChainStep], answerer: Answerer) -> Predictions:
    """Predict with the first method of `links`, which calls the rest."""
    if not len(problem.test):
        return placeholder_predictions(problem)
    if not links:
        return answerer.predict(problem)
    batches = _batches(problem, by_examples=not links[0].method.batched)
    parts = [_call_method(select_test_rows(problem, places), links[0], links[1:], answerer) for places in batches]
    return restore_row_order(parts, batches)


def placeholder_predictions(problem: Problem) -> Predictions:
    """Return the same neutral prediction for each row."""
    rows, classes = len(problem.test), len(problem.description.classes)
    scores = np.zeros(rows if classes == 2 else (rows, classes)) if classes else None
    return Predictions(np.zeros(rows), scores, prompts=[None] * rows, replies=[""] * rows)


def batches_without_repeats(problem: Problem) -> list[Positions]:
    """Split the test rows into batches that hold each row once. A shift may have made several versions of a row."""
    return _batches(problem, by_examples=False)


def select_test_rows(problem: Problem, places: Positions) -> Problem:
    """Return the problem with only these test rows. It holds copies, so a method cannot change another case's rows."""
    own = [problem.own_examples[place] for place in places] if problem.own_examples else []
    copies = {examples: _copied(examples) for examples in own or [problem.examples]}
    return replace(
        problem,
        test=problem.test.iloc[places],
        train=None if problem.train is None else _copied(problem.train),
        examples=next(iter(copies.values())),
        own_examples=tuple(copies[examples] for examples in own) if len(copies) > 1 else (),
    )


def restore_row_order(parts: list[Predictions], batches: list[Positions]) -> Predictions:
    """Join the predictions of these batches, in the original order of the rows."""
    if len(parts) == 1:
        return parts[0]
    joined = concatenate_predictions(parts)
    order = np.argsort(np.concatenate(batches))
    arrays = {name: array[order] for name, array in joined.arrays().items()}
    prompts = collect_prompts(joined.prompts[at] for at in order)
    replies = [joined.replies[at] for at in order]
    return Predictions.from_arrays(
        arrays, provenance=joined.provenance, warnings=joined.warnings, prompts=prompts, replies=replies
    )


def _copied(rows: Rows) -> Rows:
    return Rows(rows.features.copy(deep=False), np.array(rows.target))


def _batches(problem: Problem, by_examples: bool) -> list[Positions]:
    repeats = problem.test.groupby(level=0).cumcount().tolist()
    batches = defaultdict(list)
    for place, (repeat, examples) in enumerate(zip(repeats, problem.examples_by_row, strict=True)):
        batches[repeat, examples if by_examples else None].append(place)
    return [np.array(places) for places in batches.values()]


def _call_method(problem: Problem, link: ChainStep, rest: Sequence[ChainStep], answerer: Answerer) -> Predictions:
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
    if isinstance(predictions, _PlannedAnswer):
        return placeholder_predictions(problem)
    if not isinstance(predictions, Predictions):
        advice = "return what ask gives, or build them with Predictions.from_logprobs or Predictions.mean"
        raise ModelError(f"{name} returns a {type(predictions).__name__}, not tabgate.Predictions; {advice}")
    if not problem.test.index.equals(expected):
        raise ModelError(f"{name} has changed which rows problem.test holds; work on a copy")
    predictions = validate_predictions(predictions, problem, name)
    if predictions.rows is not None and not predictions.rows.equals(expected):
        raise ModelError(f"{name} gives predictions for other rows than problem.test, or in another order")
    return predictions
