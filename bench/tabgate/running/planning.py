"""What a run would ask and cost, found without loading weights or sending a prompt."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from tabgate.engines.calls import Engine, Prompt, check_fits
from tabgate.engines.lessons import Training
from tabgate.errors import PromptTooLong, TabgateError
from tabgate.models.estimators.providers import holds_a_language_model
from tabgate.models.language.methods import DEFAULT
from tabgate.models.language.protocols import Questions
from tabgate.models.language.providers import LanguageProvider, Prepared
from tabgate.running.case import Case
from tabgate.running.evaluation import Evaluator
from tabgate.running.record import Gap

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
    cost: float | None = None
    overflows: list[Gap] = field(default_factory=list)
    obstacles: list[Gap] = field(default_factory=list)
    open_ended: list[Gap] = field(default_factory=list)
    training: TrainingPlan = field(default_factory=TrainingPlan)


def plan(evaluator: Evaluator, cases: Iterable[Case]) -> list[ModelPlan]:
    plans: dict[str, ModelPlan] = {}
    seen: set[str] = set()
    for case in cases:
        entry = plans.setdefault(case.model.name, ModelPlan(case.model.name))
        entry.cases += 1
        try:
            with evaluator.failing_once(case):
                _add(entry, evaluator, case, seen)
        except PromptTooLong as error:
            entry.overflows.append(Gap(case, str(error)))
        except TabgateError as error:
            entry.obstacles.append(Gap(case, str(error)))
    return list(plans.values())


def _add(entry: ModelPlan, evaluator: Evaluator, case: Case, seen: set[str]) -> None:
    setup = evaluator.set_up(case)
    problems = setup.all_problems
    regime = case.model.language
    if not (regime and setup.protocol and isinstance(case.model.source, LanguageProvider)):
        if entry.cases == 1 and holds_a_language_model(case.model):
            entry.open_ended.append(Gap(case, f"{entry.name} holds a language model, whose requests are not counted"))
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
        entry.open_ended.append(Gap(case, f"{asker} reads its answers, and may then ask {entry.name} more"))


def _count_training(entry: ModelPlan, training: Training, seen: set[str]) -> None:
    if training.key in seen:
        return
    if training.stored():
        entry.training.cached += 1
    else:
        tokens = sum(len(lesson.prompt) + len(lesson.answer) for lesson in training.lessons())
        entry.training.tokens += tokens * training.recipe.epochs
        entry.training.steps += training.recipe.steps(len(training.prompts))
    entry.training.runs += 1
    seen.add(training.key)


def _count(entry: ModelPlan, case: Case, prepared: Prepared, questions: Questions, seen: set[str]) -> None:
    cached, training = prepared.engine, prepared.training
    engine, generation = cached.engine, questions.generation
    keys = cached.keys(questions.prompts, questions.labels, generation, questions.per_token)
    if training and not training.stored():
        # The replies of its base say nothing of weights that do not exist yet.
        keys = [training.key + key for key in keys]
    new = {key: prompt for key, prompt in zip(keys, questions.prompts, strict=True) if key not in seen}
    stored = cached.cache.get(new, cached.remote)
    missing = [prompt for key, prompt in new.items() if key not in stored]
    tokens, longest = _tokens(engine, missing, bool(generation and generation.thinking)) if missing else (0.0, 0)
    try:
        check_fits(longest, generation, engine.context_limit if missing else None)
    except PromptTooLong as overflow:
        if not cached.remote:
            raise
        # Only the service knows for sure, so a run would still send these.
        entry.overflows.append(Gap(case, f"by a rough count, {overflow}"))
    seen.update(new)
    entry.requests = (entry.requests or 0) + len(new)
    entry.cached += len(stored)
    entry.tokens += tokens
    if engine.price:
        reply_tokens = generation.max_tokens if generation else 1
        entry.cost = (entry.cost or 0.0) + engine.price.of(tokens, reply_tokens * len(missing))


def _tokens(engine: Engine, prompts: Sequence[Prompt], thinking: bool) -> tuple[float, int]:
    """Those of all the prompts, scaled from a sample by length, and those of the longest."""
    by_length = sorted(prompts, key=lambda prompt: -len(prompt.user))
    rest = by_length[LONGEST_COUNTED:]
    sample = by_length[:LONGEST_COUNTED] + rest[:: len(rest) // OTHERS_COUNTED or 1]
    counts = engine.count_tokens(sample, thinking)
    scale = sum(len(prompt.user) for prompt in prompts) / sum(len(prompt.user) for prompt in sample)
    return sum(counts) * scale, max(counts)
