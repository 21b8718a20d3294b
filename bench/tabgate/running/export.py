"""A case's rows for tools outside tabgate: as tables, or as chats to fine-tune on.

`tabgate export` has these layouts for one case:

- `tables`: `train.csv`, `examples.csv` if it has shots, and `test.csv`, or `test_1.csv` and so on for `random`. The
  first column is the row's position in the table, and the last its label. `case.json` says what the labels mean and
  what each test file lacks.
- `prompts`: `train.jsonl` and `test.jsonl`, with a line of `messages` for each row: system, user, and the true label as
  the assistant's turn. A test line also has `row` and `removed`. The case's examples are left out of the training
  lines.

The default prompt is exported as `default_v1`, which a model answers with the bare label. So judge a model that was
trained on these files with `--bench-template=default_v1`.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tabgate.core.storage import atomic_write_path, write_atomically
from tabgate.data.splits.rows import Rows, Split
from tabgate.errors import UsageError
from tabgate.models.language.row_protocol import build_prompts
from tabgate.models.language_options import Regime
from tabgate.prompts.default_prompt import label_column, label_text
from tabgate.prompts.templates import DEFAULT, FIRST_DEFAULT, TEMPLATES
from tabgate.running.preparation import Setup

FORMAT = 1
ROWS_PER_BATCH = 2000


def export_tables(setup: Setup, folder: Path) -> list[Path]:
    """Write the case's rows as CSV files. The first column is each row's position, and the last is its label."""
    case, first = setup.case, setup.shifted[0]
    label = label_column(list(first.train.features.columns))
    names = ["test.csv"]
    if len(setup.shifted) > 1:
        names = [f"test_{number}.csv" for number in range(1, len(setup.shifted) + 1)]
    parts = {"train.csv": first.train}
    if case.shots not in (0, "all"):
        parts["examples.csv"] = first.examples
    parts |= {name: split.test for name, split in zip(names, setup.shifted, strict=True)}
    strays = {path.name for pattern in ("test*.csv", "examples.csv") for path in folder.glob(pattern)} - set(parts)
    if strays:
        raise UsageError(f"{folder} holds {min(strays)} of another case; empty it, or choose another --out")
    for name, rows in parts.items():
        with atomic_write_path(folder / name) as scratch:
            rows.features.assign(**{label: rows.target}).to_csv(scratch)
    about = {
        "format": FORMAT,
        "case": case.key,
        "task": first.description.task,
        "target": label,
        "classes": first.description.classes,
        "removed": {name: dict(split.removed) for name, split in zip(names, setup.shifted, strict=True)},
    }
    write_atomically(folder / "case.json", (json.dumps(about, indent=1, ensure_ascii=False) + "\n").encode())
    return [folder / name for name in (*parts, "case.json")]


def export_prompts(setup: Setup, folder: Path) -> list[Path]:
    """Write the case's prompts as JSON Lines. The examples are left out, since their prompts show their answers."""
    if setup.case.method != DEFAULT:
        raise UsageError("a case with a method cannot be exported as prompts; leave out --method")
    if setup.case.template == DEFAULT:
        setup = replace(setup, kept_template=FIRST_DEFAULT)
    first = setup.shifted[0]
    others = first.train.take(np.flatnonzero(~first.train.features.index.isin(first.examples.features.index)))
    files: dict[str, Iterator[dict[str, Any]]] = {
        "train.jsonl": (answered for _, answered in _prompts_with_answers(setup, first, others)),
        "test.jsonl": (
            answered | {"row": row, "removed": list(split.removed)}
            for split in setup.shifted
            for row, answered in _prompts_with_answers(setup, split, split.test)
        ),
    }
    for name, records in files.items():
        with atomic_write_path(folder / name) as scratch, scratch.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(record) + "\n" for record in records)
    return [folder / name for name in files]


def _prompts_with_answers(setup: Setup, split: Split, rows: Rows) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row's prompt with its right answer: as a chat, or as a text and its completion."""
    labels = TEMPLATES[setup.case.template].continuations(split.description)
    for start in range(0, len(rows), ROWS_PER_BATCH):
        batch = rows.take(np.arange(start, min(start + ROWS_PER_BATCH, len(rows))))
        prompts = build_prompts(replace(setup.problem(split), test=batch.features), Regime())
        for row, prompt, label in zip(batch.features.index.tolist(), prompts, batch.target.tolist(), strict=True):
            answer = labels[label] if labels else label_text(label)
            if prompt.chat:
                yield row, {"messages": replace(prompt, answer_start=prompt.answer_start + answer).messages}
            else:
                yield row, {"prompt": prompt.plain_text, "completion": answer}
