"""`tabgate check`: tries a language model on a few rows, to show whether its setup works."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from tabgate.core.formatting import escape_control_characters
from tabgate.core.run_context import RunContext
from tabgate.core.settings import Settings
from tabgate.data.sources.catalog import register_dataset
from tabgate.engines.api.budget import take_receipt
from tabgate.engines.api.engine import ApiEngine
from tabgate.engines.interface import Engine, Reply
from tabgate.engines.local.model import CAUSAL, LocalEngine
from tabgate.engines.local.transformers_engine import TransformersEngine
from tabgate.errors import UsageError
from tabgate.models.language.protocols import Questions
from tabgate.models.language.providers import LanguageProvider
from tabgate.models.language.row_protocol import read_replies, row_questions
from tabgate.models.language.without_logprobs import NO_LOGPROBS
from tabgate.models.predictions import Predictions, is_low_label_mass, log_odds
from tabgate.models.specs import resolve_model
from tabgate.prompts.templates import DEFAULT
from tabgate.results.case_definition import Case
from tabgate.results.result import Result
from tabgate.running.axes import MAIN_STUDY, expand_grid
from tabgate.running.evaluation import Evaluator
from tabgate.stats.sample import Floats

OK, WARNING, FAILED = "ok", "warning", "failed"
# It needs no download.
AXES = {"dataset": "iris", "serializer": "csv", "shots": 3, "rows": 6}
# Many prompts that share little take another way through an engine than a few that share their examples.
SHORT_PROMPTS = {"shots": 0, "rows": 24}
# In log-odds. Sixteen bits round differently when the same sums are taken in another order.
TOLERANCE, TOLERANCE_IN_16_BITS = 1e-3, 0.5


class Finding(NamedTuple):
    status: str
    text: str


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a model's spec, as for --model")
    parser.add_argument("--template", default=DEFAULT, help="a template of your own, if it suits the table iris")


def run(options: argparse.Namespace, settings: Settings) -> int:
    model = resolve_model(options.model)
    if not isinstance(model.source, LanguageProvider):
        raise UsageError(f"{model.name} is not a language model, so there is nothing to check")
    (case,) = expand_grid(MAIN_STUDY, AXES | {"template": options.template}, [model])
    # No score is reported, so it does no harm if the model was trained on these rows.
    register_dataset(str(AXES["dataset"]), held_out=True)
    name = escape_control_characters(model.name)
    print(f"Checking {name} on {AXES['rows']} rows of iris, with {AXES['shots']} examples.", flush=True)
    context = RunContext(fresh=True)
    statuses = []
    try:
        with closing(Evaluator(settings, context)) as evaluator:
            for finding in _findings(evaluator, case, model.source):
                print(f"{finding.status:<8}{escape_control_characters(finding.text)}", flush=True)
                statuses.append(finding.status)
    finally:
        receipt = take_receipt(context)
        if any(receipt):
            print(f"What the check cost: {receipt.line().removeprefix('API: ')}")
    return int(FAILED in statuses)


def _findings(evaluator: Evaluator, case: Case, provider: LanguageProvider) -> Iterator[Finding]:
    regime = case.model.language
    assert regime
    result = evaluator.evaluate(case)
    (problem,) = evaluator.set_up(case).problems
    prepared = provider.prepare(case.model, problem, evaluator.backends)
    engine = prepared.engine.engine
    questions = row_questions(prepared.problem, regime)

    yield _where_it_runs(result)
    if isinstance(engine, ApiEngine):
        yield _parameters(engine, questions)
    if NO_LOGPROBS in result.predictions.warnings:
        yield Finding(WARNING, "It gives no log-probabilities, so it is asked to state its probabilities.")
    yield _labels(result)
    again = read_replies(prepared.problem, regime, questions.prompts, _ask(engine, questions))
    yield _repeated(result, again.predictions, sampled=case.model.tags.samples)
    if isinstance(engine, LocalEngine):
        yield _fast_path(engine, [questions, *_short_questions(evaluator, case)])


def _short_questions(evaluator: Evaluator, case: Case) -> list[Questions]:
    """Empty for a template that cannot do without examples."""
    assert case.model.language
    (short,) = expand_grid(MAIN_STUDY, AXES | SHORT_PROMPTS | {"template": case.template}, [case.model])
    (problem,) = evaluator.set_up(short).problems
    try:
        return [row_questions(problem, case.model.language)]
    except UsageError:
        return []


def _where_it_runs(result: Result) -> Finding:
    known = result.provenance
    if "endpoint" in known:
        served = f", and calls itself {known['fingerprint']}" if "fingerprint" in known else ""
        return Finding(OK, f"It answers at {known['endpoint']}{served}. A service does not say its device or dtype.")
    parts = [f"the {name} is {known.get(name, 'not stated')}" for name in ("engine", "device", "dtype")]
    return Finding(OK, f"It runs: {', '.join(parts)}.")


def _parameters(engine: ApiEngine, questions: Questions) -> Finding:
    taken, adapted = engine.parameters(questions.prompts[0], bool(questions.labels), questions.generation)
    text = f"The service takes {', '.join(taken)}."
    return Finding(WARNING, f"{text} It refused the first request, so: {adapted}.") if adapted else Finding(OK, text)


def _labels(result: Result) -> Finding:
    warnings = result.predictions.warnings
    if result.invalid_rate:
        reasons = [warnings[kind] for kind in ("invalid", "truncated") if kind in warnings]
        return Finding(FAILED, f"The labels are not always read: {'; '.join(reasons)}.")
    mass = result.label_mass
    if NO_LOGPROBS in warnings:
        return Finding(OK, "Every reply states them.")
    if mass is None:
        return Finding(OK, "Every reply gives a label. With logprobs=False, no probability is known.")
    if is_low_label_mass(mass):
        return Finding(WARNING, f"The labels are read, but {warnings['label mass']}.")
    return Finding(OK, f"The labels are read, and get {mass:.0%} of the probability.")


def _repeated(result: Result, again: Predictions, sampled: bool) -> Finding:
    first = result.predictions
    assert first.scores is not None
    assert again.scores is not None
    alike = np.isclose(first.values, again.values, equal_nan=True)
    gap = float(np.nan_to_num(np.abs(first.scores - again.scores)).max())
    if alike.all() and gap <= TOLERANCE:
        return Finding(OK, "A repeated request gives the same answer.")
    cause = "It samples its replies" if sampled else "Expect that much noise between runs"
    changes = f"{(~alike).sum()} of {len(alike)} answers changed, and a score moved by up to {gap:.2g}"
    return Finding(WARNING, f"A repeated request gives another result: {changes}. {cause}.")


def _fast_path(engine: LocalEngine, batches: Sequence[Questions]) -> Finding:
    if engine.model.kind != CAUSAL or (isinstance(engine, TransformersEngine) and not engine.network.tree):
        return Finding(OK, "It takes no fast path, so each prompt gets a plain forward pass.")
    fast = _log_odds(engine, batches)
    dtype = engine.identity["dtype"]
    device = engine.device if isinstance(engine, TransformersEngine) else engine.identity["device"]
    engine.close()
    with closing(TransformersEngine(engine.model, dtype, device, prefix_tree=False)) as reference:
        gap = float(np.abs(fast - _log_odds(reference, batches)).max())
    tolerance = TOLERANCE if dtype == "float32" else TOLERANCE_IN_16_BITS
    found = f"log-odds differ by at most {gap:.1g}, and {tolerance:g} is allowed"
    if gap <= tolerance:
        return Finding(OK, f"The fast path agrees with a plain forward pass: {found}.")
    advice = "Add engine=transformers,prefix_tree=False to its spec"
    return Finding(FAILED, f"The fast path disagrees with a plain forward pass: {found}. {advice}.")


def _ask(engine: Engine, questions: Questions) -> list[Reply]:
    """Ask the engine directly, bypassing the call cache."""
    if questions.generation:
        replies = dict(engine.generate(questions.prompts, questions.labels, questions.generation))
    elif questions.per_token:
        replies = dict(engine.score_per_token(questions.prompts, questions.labels))
    else:
        replies = dict(engine.score(questions.prompts, questions.labels))
    return [replies[place] for place in range(len(questions.prompts))]


def _log_odds(engine: Engine, batches: Sequence[Questions]) -> Floats:
    replies = []
    for batch in batches:
        replies += _ask(engine, Questions(batch.prompts, batch.labels or ("0", "1")))
    return log_odds(np.array([reply.logprobs for reply in replies]))
