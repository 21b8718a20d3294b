"""Estimates a run's requests, tokens and cost, without loading weights or sending a prompt.

`--bench-plan` loads no weights and sends no prompt. For each model, it prints the cases, the unique requests, those in
the cache, the tokens and cost of the rest, and the cases that will overflow the context. Tokens are scaled from a
sample of each case's prompts. For an API model they are a rough count made without its tokenizer. Where a method may
ask more, or an estimator holds an `LLMClassifier`, the plan says that it is a lower bound.

A fine-tuned model gets a further line, with its fine-tunings, their steps and their tokens.

A plan runs each method with no model, and counts what it asks. Once a method looks at an answer, the count
stops, and the plan says `at least`, unless it has `adaptive=False`. The budget holds either way.

A method's code is no part of a cache key, since its prompts are. It is part of provenance, so a failed gate says that
it changed.
"""

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tabgate.core.formatting import pluralize
from tabgate.engines.api.budget import ASSUMED_PRICE
from tabgate.engines.batching import batches
from tabgate.engines.finetune.weights_cache import FineTuningJob
from tabgate.engines.interface import Engine, Prompt, check_context_limit
from tabgate.errors import PromptTooLong, TabgateError
from tabgate.models.estimators.providers import holds_a_language_model
from tabgate.models.language.methods import DEFAULT
from tabgate.models.language.protocols import Questions
from tabgate.models.language.providers import LanguageProvider, PreparedModel
from tabgate.results.case_definition import Case
from tabgate.results.record import MissingResult
from tabgate.running.evaluation import Evaluator

# Tokenising every prompt of a full grid would take hours. The longest, which decide an overflow, are always counted.
LONGEST_COUNTED, OTHERS_COUNTED = 8, 8


@dataclass
class TrainingPlan:
    """`steps` and `tokens` are for the fine-tunings that are not cached."""

    runs: int = 0
    cached: int = 0
    steps: int = 0
    tokens: int = 0


@dataclass
class ModelPlan:
    """`tokens` and `cost` are for the requests that are not cached. `cost` assumes replies of full length.

    `open_ended` are the cases that may ask more than is counted.
    """

    name: str
    cases: int = 0
    remote: bool = False
    requests: int | None = None
    cached: int = 0
    tokens: float = 0.0
    reply_tokens: int = 0
    cost: float | None = None
    overflows: list[MissingResult] = field(default_factory=list)
    obstacles: list[MissingResult] = field(default_factory=list)
    open_ended: list[MissingResult] = field(default_factory=list)
    training: TrainingPlan = field(default_factory=TrainingPlan)


class SeenKeys:
    """The keys that have been counted. A grid may have millions, so they are kept in a temporary file."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE seen (key TEXT PRIMARY KEY) WITHOUT ROWID")

    def add(self, key: str) -> bool:
        """Add the key, and return whether it is new."""
        return bool(self._database.execute("INSERT OR IGNORE INTO seen VALUES (?)", [key]).rowcount)

    def transaction(self) -> AbstractContextManager[object]:
        """The keys that are added in this block are forgotten if it raises an error."""
        return self._database

    def close(self) -> None:
        self._database.close()


IsGated = Callable[[Case], bool]


def plan_run(evaluator: Evaluator, cases: Iterable[Case], is_gated: IsGated = lambda case: False) -> list[ModelPlan]:
    with closing(SeenKeys()) as seen:
        return _plan(evaluator, cases, is_gated, seen)


def is_paid(evaluator: Evaluator, case: Case) -> bool:
    if not (case.model.tags.remote and case.model.language):
        return False
    return not evaluator.backends.engine_for(case.model).engine.is_own_server


def default_budget_refusal(
    evaluator: Evaluator, cases: Iterable[Case], is_gated: IsGated = lambda case: False, shards: int = 1
) -> str:
    """Return a refusal if these cases would cost more than the default budget, and otherwise an empty string.

    Counting stops once the budget is passed, since a large grid takes long to count.
    """
    cap = evaluator.backends.budget.default / shards
    paid = [case for case in cases if is_paid(evaluator, case)]
    plans: dict[str, ModelPlan] = {}
    with closing(SeenKeys()) as seen:
        for count, case in enumerate(paid, 1):
            # The case itself will say what is wrong with it.
            with suppress(TabgateError), evaluator.context.gating(is_gated(case)):
                _add(plans.setdefault(case.model.name, ModelPlan(case.model.name)), evaluator, case, seen)
            unpriced = [each for each in plans.values() if each.cost is None and each.tokens]
            cost = sum(each.cost or 0 for each in plans.values())
            cost += sum(ASSUMED_PRICE.of(each.tokens, each.reply_tokens) for each in unpriced)
            if cost > cap:
                assumed = f", at a high price for {unpriced[0].name}, which has no price_in" if unpriced else ""
                return (
                    f"{count:,} of {pluralize(len(paid), 'case')} on APIs would cost about ${cost:,.2f}{assumed}; "
                    f"that is over the default budget of ${cap:g}, so nothing was sent; "
                    "--bench-plan shows the whole cost, and --bench-budget=USD allows it"
                )
    return ""


def _plan(evaluator: Evaluator, cases: Iterable[Case], is_gated: IsGated, seen: SeenKeys) -> list[ModelPlan]:
    plans: dict[str, ModelPlan] = {}
    for case in cases:
        entry = plans.setdefault(case.model.name, ModelPlan(case.model.name))
        entry.cases += 1
        try:
            with evaluator.failing_once(case), evaluator.context.gating(is_gated(case)):
                _add(entry, evaluator, case, seen)
        except PromptTooLong as error:
            entry.overflows.append(MissingResult(case, str(error)))
        except TabgateError as error:
            entry.obstacles.append(MissingResult(case, str(error)))
    return list(plans.values())


def _add(entry: ModelPlan, evaluator: Evaluator, case: Case, seen: SeenKeys) -> None:
    setup = evaluator.set_up(case)
    problems = setup.all_problems
    regime = case.model.language
    if not (regime and setup.protocol and isinstance(case.model.source, LanguageProvider)):
        if entry.cases == 1 and holds_a_language_model(case.model):
            entry.open_ended.append(
                MissingResult(case, f"{entry.name} holds a language model, whose requests are not counted")
            )
        return
    entry.requests = entry.requests or 0
    entry.remote = case.model.tags.remote
    open_ended = False
    for problem in problems:
        prepared = case.model.source.prepare(case.model, problem, evaluator.backends)
        if prepared.training:
            _count_training(entry, prepared.training, seen)
        for questions in setup.protocol.questions(prepared.problem, regime):
            open_ended |= questions.more_may_follow
            try:
                _count(entry, case, prepared, questions, seen)
            except PromptTooLong:
                # A run would go on without Δ.
                if problem is not setup.intact:
                    raise
    if open_ended:
        asker = f"the method {case.method}" if case.method != DEFAULT else f"the protocol {case.protocol}"
        entry.open_ended.append(MissingResult(case, f"{asker} reads its answers, and may then ask {entry.name} more"))


def _count_training(entry: ModelPlan, training: FineTuningJob, seen: SeenKeys) -> None:
    with seen.transaction():
        if not seen.add(training.key):
            return
        if training.stored():
            entry.training.cached += 1
        else:
            tokens = sum(len(example.prompt) + len(example.answer) for example in training.examples())
            entry.training.tokens += tokens * training.recipe.epochs
            entry.training.steps += training.recipe.steps(len(training.prompts))
    entry.training.runs += 1


def _count(entry: ModelPlan, case: Case, prepared: PreparedModel, questions: Questions, seen: SeenKeys) -> None:
    cached, training = prepared.engine, prepared.training
    engine, generation = cached.engine, questions.generation
    # The replies of its base say nothing of weights that do not exist yet.
    weights = training.key if training and not training.stored() else ""
    requests = 0
    missing = np.zeros(len(questions.prompts), dtype=bool)
    with seen.transaction():
        start = 0
        for prompts in batches(questions.prompts):
            keys = [weights + key for key in cached.keys(prompts, questions.labels, generation, questions.per_token)]
            new = {key: place for place, key in enumerate(keys, start) if seen.add(key)}
            stored = cached.stored(list(new), questions.labels, generation)
            missing[[place for key, place in new.items() if key not in stored]] = True
            requests += len(new)
            start += len(prompts)
        places = np.flatnonzero(missing)
        tokens, longest = _tokens(engine, questions.prompts, places, bool(generation and generation.thinking))
        try:
            check_context_limit(longest, generation, engine.context_limit if len(places) else None)
        except PromptTooLong as overflow:
            if not cached.remote:
                raise
            # Only the service knows for sure, so a run would still send these.
            entry.overflows.append(MissingResult(case, f"by a rough count, {overflow}"))
    entry.requests = (entry.requests or 0) + requests
    entry.cached += requests - len(places)
    entry.tokens += tokens
    reply_tokens = len(places) * (generation.max_tokens if generation else 1)
    entry.reply_tokens += reply_tokens
    if engine.planned_price:
        entry.cost = (entry.cost or 0.0) + engine.planned_price.of(tokens, reply_tokens)


def _tokens(engine: Engine, prompts: Sequence[Prompt], places: NDArray[np.int64], thinking: bool) -> tuple[float, int]:
    """Estimate the total tokens of these prompts from a sample, and count those of the longest exactly."""
    if not len(places):
        return 0.0, 0
    lengths = np.fromiter((len(prompt.user) for prompt in prompts), dtype=np.int64)
    by_length = places[np.argsort(-lengths[places], kind="stable")]
    rest = by_length[LONGEST_COUNTED:]
    sample = np.concatenate([by_length[:LONGEST_COUNTED], rest[:: len(rest) // OTHERS_COUNTED or 1]])
    counts = engine.count_tokens([prompts[place] for place in sample.tolist()], thinking)
    return sum(counts) * float(lengths[places].sum() / lengths[sample].sum()), max(counts)
