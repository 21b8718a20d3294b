"""TabLLM (arXiv 2210.10723): a language model is fine-tuned on a few rows that are written as text.

This package uses only the names that `tabgate` offers to everyone.
"""

from collections.abc import Mapping, Sequence

import tabgate
from tabgate.studies.tabllm import baseline, sampling, tables, writing

__all__ = ["writing"]

NAME = "tabllm"
TESTS = (NAME, "tabllm_values_only", "tabllm_permuted")
ABOUT = (
    "Each seed has its own test rows. A model with finetune= is trained on the shots, and any other language model "
    "has them in its prompt. TabLLM gives the population standard deviation, which for five seeds is 0.894 of this one."
)


def chapters(report: tabgate.Report) -> Mapping[str, Sequence[tabgate.Section]]:
    records = [record for record in report.records if record.case.study in TESTS]
    sections = []
    for table in sorted({record.case.dataset for record in records}):
        own = [record for record in records if record.case.dataset == table]
        rows = ["model", "serializer", "shift"]
        sections.append(report.table(f"protocol-{table}", table, own, rows=rows, columns=["shots"], about=ABOUT))
    return {"TabLLM": sections} if sections else {}


tabgate.register_split(NAME, sampling.parts, sampling.examples)
tables.register_tables()
tabgate.register_model("logreg-tabllm", baseline.LogisticRegression())
tabgate.register_study(NAME, tabgate.Study(tests=TESTS, chapters=chapters, place=4))
