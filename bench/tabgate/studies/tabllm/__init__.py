"""TabLLM (arXiv 2210.10723): a language model is fine-tuned on a few rows that are written as text.

This package uses only the names that `tabgate` offers to everyone.

- The tables are `tabllm_bank`, `_blood`, `_calhousing`, `_car`, `_creditg`, `_diabetes`, `_heart`, `_income` and
  `_jungle`. They are TabLLM's own files, from a folder `tabllm` in a data folder, or else from its repository by their
  SHA-256.
- Their split is `tabllm`. The seed chooses a fifth of the rows to test, whatever their classes. So each seed has other
  test rows, even at 0 shots. The shots are equally many of each class, drawn with replacement.
- The serializers `tabllm_text` and `tabllm_list` write a sentence or a line for each column, and `tabllm_values` lists
  only the values. A missing value is blank.
- Under the shifts `permuted_names` and `permuted_values`, each name or value gives way to another, in all rows alike.
  Numbers go by their decile.
- The template `tabllm` holds the row, a question and the choices. A class's score is its answer's mean log-probability
  per token, end token included.
- The baseline `logreg-tabllm` is liblinear, with the penalty and C chosen by four-fold ROC-AUC. Its encoding is fitted
  on all the training rows.

Each works on a table of your own too, as with `--bench-split tabllm`. The length-normalised scores need local weights.
For an API model, choose another template.
"""

from collections.abc import Mapping, Sequence

import tabgate
from tabgate.studies.tabllm import baseline, datasets, serializers, splits

__all__ = ["serializers"]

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


tabgate.register_split(NAME, splits.parts, splits.examples)
datasets.register_tables()
tabgate.register_model("logreg-tabllm", baseline.LogisticRegression())
tabgate.register_study(NAME, tabgate.Study(tests=TESTS, chapters=chapters, place=4))
