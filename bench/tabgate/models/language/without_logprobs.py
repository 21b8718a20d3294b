"""The methods `verbal` and `sample:N`, which get probabilities from a model that gives no log-probabilities.

- `verbal` asks the model to state each label's probability, in one request for each row. A server is asked for
  structured output, and is asked without it from then on if it refuses. A reply is invalid unless it states one set of
  probabilities that adds up to 1, give or take 0.05. A probability under 0.001 counts as that.
- `sample:N` asks N times, at the model's temperature or else at 1, and takes each label's share of the answers. Half an
  answer is added to each label, so that no probability is 0. A row is invalid unless over half of its answers can be
  read. It costs N requests for each row, and its scores take only N + 1 values.

Both work with any language model and any chat template, and need a target with classes. They come last in a chain, as
in `nearest+verbal`. Every table marks their scores as `stated` or `sampled`.

With neither method, a service that refuses or ignores the request for log-probabilities is asked as under `verbal`, and
the summary says so. Finding that out costs one request. A plan counts the longer replies once a run has found it out.

A golden is `stale` for scores that were got in another way, and `tabgate compare` says where its two sides differ so.
"""

import numpy as np

from tabgate.engines.awaiting import map_before_waiting
from tabgate.errors import CannotRun
from tabgate.models.language.ask import Ask
from tabgate.models.language.methods import DEFAULT, METHODS, Method, parse_chain
from tabgate.models.language.row_protocol import ROW
from tabgate.models.predictions import SAMPLED, STATED, Predictions, Problem
from tabgate.models.specs import ModelSpec
from tabgate.prompts.templates import TEMPLATES

MOST_SAMPLES = 1000
SMOOTHING = 0.5
NO_LOGPROBS = "no logprobs"
STATED_INSTEAD = "it gives no log-probabilities, so it was asked to state its probabilities; sample:N is another way"


def can_state_instead(model: ModelSpec, problem: Problem) -> bool:
    """Whether a problem that asks for log-probabilities can be put as a request to state the probabilities."""
    if not (model.language and model.language.logprobs and problem.description.classes):
        return False
    has_own_way = any(link.method.scoring for link in parse_chain(problem.axes.get("method", DEFAULT)))
    return problem.axes.get("protocol", ROW) == ROW and TEMPLATES[problem.template].chat and not has_own_way


def verbal(problem: Problem, ask: Ask) -> Predictions:
    _check_classes(problem, "verbal")
    return ask()


def sample(problem: Problem, ask: Ask, count: int) -> Predictions:
    _check_classes(problem, "sample")
    seeds = [problem.seed * MOST_SAMPLES + number for number in range(count)]
    answers = np.array(list(map_before_waiting(lambda seed: ask(seed=seed).values, seeds)))
    counts = np.column_stack([(answers == label).sum(axis=0) for label in range(len(problem.description.classes))])
    is_answered = counts.sum(axis=1, keepdims=True) > count / 2
    return Predictions.from_logprobs(np.where(is_answered, np.log(counts + SMOOTHING), np.nan))


def _check_classes(problem: Problem, method: str) -> None:
    if not problem.description.classes:
        raise CannotRun(f"the method {method} needs a target with classes")


def _number_of_samples(text: str) -> int:
    if not text.isdecimal() or not 2 <= int(text) <= MOST_SAMPLES:
        raise ValueError(f"it takes a number of samples from 2 to {MOST_SAMPLES:,}")
    return int(text)


def register_methods_without_logprobs() -> None:
    METHODS.add("verbal", Method(verbal, seeded=False, adaptive=False, batched=True, scoring=STATED))
    METHODS.add("sample", Method(sample, _number_of_samples, adaptive=False, batched=True, scoring=SAMPLED))
