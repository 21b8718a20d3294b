from pathlib import Path

from tabgate.models.language.row_protocol import row_questions
from tabgate.models.specs import resolve_model
from tabgate.running.axes import expand_grid

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
SHIPPED_STUDIES = ("llmtabbench", "feature_shift", "diagnostics", "tabllm", "verbatim")


def make_case(model="logreg", study="few_shot", **axes):
    (case,) = expand_grid(study, {"dataset": "breast_cancer", "shots": 8} | axes, [resolve_model(model)])
    return case


def prompts_of(evaluator, case):
    return row_questions(evaluator.set_up(case).problems[0], case.model.language).prompts


def mentions(text, *facts):
    """Whether a message names each of the facts, whatever else it says."""
    return all(fact in text for fact in facts)
