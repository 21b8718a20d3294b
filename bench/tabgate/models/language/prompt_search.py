"""The method `search`, which picks a template, a serializer and a set of examples without seeing a test row.

The case's `shots` are all the labelled rows that it gets, and the same ones that every other model gets. So the rows
that are spent on choosing count in every comparison. At most a quarter of them go into the sets of examples. The
candidates race on the rest, by ROC-AUC or RMSE, and only the winner is asked about the test rows.

A race drops a candidate once it is clearly behind the leader, and the worse half in each round. With 24 candidates or
more, it asks a fifth of what asking each about all those rows would.

`search` tries the default template and each of the project's that shows examples and suits the table, in the
serializers `feat_val`, `csv`, `json` and `markdown`. It has as many sets of 8 examples as make about 24 candidates.
`register_search` names other candidates. The axes `serializer` and `template` have no effect under either, and a note
names the winner. A search needs 32 shots or more, and several hundred to tell close candidates apart.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tabgate.data.splits.rows import Rows
from tabgate.errors import CannotRun, UsageError
from tabgate.models.language.ask import Ask
from tabgate.models.language.methods import DEFAULT, METHODS, Method
from tabgate.models.predictions import CHOICE, Predictions, Problem
from tabgate.prompts.jinja_sandbox import TemplateError
from tabgate.prompts.serializers import SERIALIZERS
from tabgate.prompts.templates import BUILT_IN, TEMPLATES
from tabgate.stats.metrics import RMSE, ROC_AUC
from tabgate.stats.racing import race
from tabgate.stats.sample import Sample

USUAL_SERIALIZERS = ("feat_val", "csv", "json", "markdown")
USUAL_CANDIDATES, MOST_CANDIDATES, FEWEST_SHOTS = 24, 1000, 32


class Candidate(NamedTuple):
    template: str
    serializer: str
    example_set: int


@dataclass(frozen=True)
class Search:
    """See `register_search`."""

    templates: tuple[str, ...]
    serializers: tuple[str, ...]
    examples: int
    example_sets: int | None

    def __call__(self, problem: Problem, ask: Ask) -> Predictions:
        labelled = _in_turns(problem.examples, bool(problem.description.classes), problem.seed)
        if len(labelled) < max(FEWEST_SHOTS, 4 * self.examples):
            needed = max(FEWEST_SHOTS, 4 * self.examples)
            raise CannotRun(f"a search needs {needed} shots or more to choose on, and this case has {len(labelled)}")
        candidates = self._candidates(problem)
        count = 1 + max(candidate.example_set for candidate in candidates)
        in_sets = min(count * self.examples, len(labelled) // 4)
        sets = _example_sets(labelled.head(in_sets), count, self.examples, problem)
        held = labelled.tail(len(labelled) - in_sets)

        def ask_as(candidate: Candidate, rows: Rows | None) -> Predictions:
            features = problem.test if rows is None else rows.features
            return ask(
                sets[candidate.example_set], features, template=candidate.template, serializer=candidate.serializer
            )

        answered: dict[int, list[Predictions]] = {number: [] for number in range(len(candidates))}

        def answers(numbers: list[int], count: int) -> list[Sample]:
            done = sum(len(part.values) for part in answered[numbers[0]])
            # All are asked before any answer is read, so that a plan counts the whole first round.
            for number in numbers:
                answered[number].append(ask_as(candidates[number], held.take(np.arange(done, count))))
            joined = [Predictions.joined(answered[number]) for number in numbers]
            return [Sample(np.arange(count), held.target[:count], own.values, own.scores) for own in joined]

        result = race(len(candidates), len(held), answers, ROC_AUC if problem.description.classes else RMSE)
        winner = candidates[result.winner]
        choice = (
            f"template {winner.template}, serializer {winner.serializer} and example set {winner.example_set + 1}, "
            f"of {len(candidates)} candidates, in {result.questions:,} questions about {result.rows:,} labelled rows"
        )
        predictions = Predictions.joined([ask_as(winner, None)])
        extras = {"n_examples": np.full(len(problem.test), len(labelled))}
        warnings = {"note search": f"the search chose {choice}"}
        return replace(predictions, extras=extras, provenance={CHOICE: choice}, warnings=warnings)

    def _candidates(self, problem: Problem) -> list[Candidate]:
        templates = self.templates or [name for name in TEMPLATES if _suits(name, problem, self.examples)]
        wordings = list(itertools.product(map(TEMPLATES.canonical, templates), self.serializers))
        # A template that reads the cells itself is the same in every serializer.
        wordings = [each for each in wordings if each[1] == self.serializers[0] or _uses_a_serializer(each[0])]
        count = (self.example_sets or max(round(USUAL_CANDIDATES / len(wordings)), 1)) if self.examples else 1
        if count * len(wordings) > MOST_CANDIDATES:
            raise UsageError(
                f"the search has {count * len(wordings):,} candidates, over the limit of {MOST_CANDIDATES:,}"
            )
        return [
            Candidate(template, SERIALIZERS.canonical(serializer), number)
            for number in range(count)
            for template, serializer in wordings
        ]


def _suits(name: str, problem: Problem, examples: int) -> bool:
    template = TEMPLATES[name]
    if name in BUILT_IN:
        return name == DEFAULT
    if template.answer_start and not problem.takes_answer_start:
        return False
    try:
        template.check_order(problem.description)
        template.words(problem.description)
        template.render_with_placeholders(list(problem.test.columns))
    except (CannotRun, UsageError, TemplateError):
        return False
    return (template.shows_examples or not examples) and not template.length_normalised


def _uses_a_serializer(name: str) -> bool:
    template = TEMPLATES[name]
    return not template.user or bool(template.uses & {"row", "table", "examples"})


def _in_turns(rows: Rows, has_classes: bool, seed: int | Sequence[int]) -> Rows:
    """Shuffle the rows so that every stretch of them has the classes in the same proportions."""
    shuffled = np.random.RandomState(seed).permutation(len(rows))
    classes = rows.target[shuffled] if has_classes else np.zeros(len(rows), dtype=int)
    turns = np.empty(len(rows))
    for label in np.unique(classes):
        members = classes == label
        turns[members] = np.arange(members.sum()) / members.sum()
    return rows.take(shuffled[np.argsort(turns, kind="stable")])


def _example_sets(pool: Rows, count: int, size: int, problem: Problem) -> list[Rows]:
    """Draw sets from the pool, each in an order of its own."""
    sets = []
    for number in range(count):
        seed = [problem.seed, number]
        drawn = _in_turns(pool, bool(problem.description.classes), seed).head(size)
        sets.append(drawn.take(np.random.RandomState(seed).permutation(len(drawn))))
    return sets


def register_search(
    name: str,
    *,
    templates: Iterable[str] = (),
    serializers: Iterable[str] = USUAL_SERIALIZERS,
    examples: int = 8,
    example_sets: int | None = None,
) -> None:
    """Add a method that races your own candidates on a case's labelled rows, as `search` does.

    Args:
        name: What a grid or `--bench-method` takes.
        templates: Their names. Default: every template that suits the table.
        serializers: Their names. Each is tried with each template.
        examples: How many a prompt shows. With 0, only the wording is chosen.
        example_sets: How many sets of examples to try. Default: as many as make about 24 candidates.

    >>> register_search("wordings", serializers=["csv", "json"], examples=0)
    """
    templates, serializers = (
        (given,) if isinstance(given, str) else tuple(given) for given in (templates, serializers)
    )
    if not serializers or examples < 0 or (example_sets is not None and example_sets < 1):
        raise UsageError(f"the search {name} needs a serializer, 0 or more examples, and 1 or more example sets")
    if name.casefold() == DEFAULT:
        raise UsageError(f"a search needs a name other than {DEFAULT}")
    METHODS.add(name, Method(Search(templates, serializers, examples, example_sets), picks_wording=True))
