"""The study behind `make run`, with a planted model in place of the real one."""

import math

import pytest

from support import ROOT
from support.api import completion, odds_of, step


@pytest.mark.needs_studies("llmtabbench")
@pytest.mark.parametrize(("skill", "is_above_chance"), [(3, True), (2, True), (0, False)])
def test_one_sentence_says_what_the_models_knowledge_is_worth(project, api, skill, is_above_chance):
    def suspect_strangers(request):
        odds = odds_of(request) + skill * ("known_sender = no" in request["messages"][-1]["content"])
        return completion("1", [step("1", {"0": -math.log1p(math.exp(odds)), "1": -math.log1p(math.exp(-odds))})])

    api.answer = suspect_strangers
    project.write("cases/first_run.py", (ROOT / "cases/first_run.py").read_text())
    outcome = project.run("cases/first_run.py", f"--model={api.spec()}", "--model=logreg-plain", "--bench-seeds=1")
    (sentence,) = (line for line in outcome.outlines if line.startswith("With no examples, remote"))
    assert (outcome.ret, "clearly above chance" in sentence) == (0, is_above_chance)
    assert "warning" not in outcome.text
