"""What a run would ask and cost, found without loading weights or sending a prompt."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from tabgate.engines.calls import Engine, Prompt, check_fits
from tabgate.errors import PromptTooLong, TabgateError
from tabgate.models.language.by_row import questions_for
from tabgate.run.case import Case
from tabgate.run.evaluation import Evaluator

# Tokenising every prompt of a full grid would take hours. The longest, which decide an overflow, are always counted.
LONGEST_COUNTED, OTHERS_COUNTED = 8, 8


@dataclass
class ModelPlan:
    """`tokens` and `cost` are for the requests that are not cached. `cost` assumes replies of full length."""

    name: str
    cases: int = 0
    remote: bool = False
    requests: int | None = None
    cached: int = 0
    tokens: float = 0.0
    cost: float | None = None
    overflows: list[tuple[Case, str]] = field(default_factory=list)
    obstacles: list[tuple[Case, str]] = field(default_factory=list)


def plan(evaluator: Evaluator, cases: Iterable[Case]) -> list[ModelPlan]:
    plans: dict[str, ModelPlan] = {}
    seen: set[str] = set()
    for case in cases:
        entry = plans.setdefault(case.model.name, ModelPlan(case.model.name))
        entry.cases += 1
        try:
            with evaluator.failing_once(case):
                _add(entry, evaluator, case, seen)
        except TabgateError as error:
            (entry.overflows if isinstance(error, PromptTooLong) else entry.obstacles).append((case, str(error)))
    return list(plans.values())


def _add(entry: ModelPlan, evaluator: Evaluator, case: Case, seen: set[str]) -> None:
    setup = evaluator.set_up(case)
    if not (regime := case.model.language):
        return
    cached, entry.requests = evaluator.backends.engine_for(case.model), entry.requests or 0
    engine, entry.remote = cached.engine, cached.remote
    for problem, asked in ((each, asked) for each in setup.all_problems for asked in questions_for(each, regime)):
        keys = cached.keys(asked.prompts, asked.labels, asked.generation)
        new = {key: prompt for key, prompt in zip(keys, asked.prompts, strict=True) if key not in seen}
        stored = cached.cache.get(new, cached.remote)
        missing = [prompt for key, prompt in new.items() if key not in stored]
        reply_tokens = asked.generation.max_tokens if asked.generation else 1
        tokens, longest = _tokens(engine, missing, bool(regime.thinking)) if missing else (0.0, 0)
        try:
            check_fits(longest, asked.generation, engine.context_limit if missing else None)
        except PromptTooLong as overflow:
            if not cached.remote and problem is setup.intact:
                continue
            if not cached.remote:
                raise
            # Only the service knows for sure, so a run would still send these.
            entry.overflows.append((case, f"by a rough count, {overflow}"))
        seen.update(new)
        entry.requests += len(new)
        entry.cached += len(stored)
        entry.tokens += tokens
        if engine.price:
            entry.cost = (entry.cost or 0.0) + engine.price.of(tokens, reply_tokens * len(missing))


def _tokens(engine: Engine, prompts: Sequence[Prompt], thinking: bool) -> tuple[float, int]:
    """Those of all the prompts, scaled from a sample by length, and those of the longest."""
    by_length = sorted(prompts, key=lambda prompt: -len(prompt.user))
    rest = by_length[LONGEST_COUNTED:]
    sample = by_length[:LONGEST_COUNTED] + rest[:: len(rest) // OTHERS_COUNTED or 1]
    counts = engine.count_tokens(sample, thinking)
    scale = sum(len(prompt.user) for prompt in prompts) / sum(len(prompt.user) for prompt in sample)
    return sum(counts) * scale, max(counts)
