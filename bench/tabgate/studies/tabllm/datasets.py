"""TabLLM's nine tables, from the very files that it used: the order of their rows decides each split."""

import gzip
import io
import tomllib
from pathlib import Path
from typing import Any

import arff
import pandas as pd

import tabgate

ADDRESS = "https://raw.githubusercontent.com/clinicalml/TabLLM/71f6647/datasets/"
# By table. Its `columns` give each feature's name in the file, its name in a prompt, and its codes spelt out.
TABLES: dict[str, dict[str, Any]] = tomllib.loads(Path(__file__).with_name("tables.toml").read_text("utf-8"))
ANSWER = "answer"


def register_tables() -> None:
    for name, table in TABLES.items():
        columns = [column for column in table["columns"].values() if column]
        answers = table.get("answers", ["No", "Yes"])
        classes = zip(answers, table["meanings"], table["rows"], strict=True)
        tabgate.register_dataset(
            f"tabllm_{name}",
            source=f"tabllm:{name}",
            suite="tabllm",
            split="tabllm",
            as_categories=True,
            task=table["question"],
            target=ANSWER,
            classes=[{"values": answer, "meaning": meaning, "rows": rows} for answer, meaning, rows in classes],
            features=dict.fromkeys(columns, ""),
            categorical=[table["columns"][column] for column in table["categorical"]],
            credit=table["credit"],
        )


def codes_of(dataset: str, column: str) -> dict[str, str]:
    """The file's own code for each word that stands for one."""
    table = TABLES.get(dataset.removeprefix("tabllm_"), {}) if dataset.startswith("tabllm_") else {}
    for original, words in table.get("words", {}).items():
        if table["columns"][original] == column:
            return {word: code for code, word in words.items()}
    return {}


@tabgate.register_source("tabllm")
def _read(name: str, files: tabgate.Files) -> pd.DataFrame:
    table = TABLES[name]
    first, *others = (_frame(file, table, files) for file in table["files"])
    if others:
        from sklearn.model_selection import train_test_split

        # TabLLM splits income's training file once before it joins all the parts again.
        first = pd.concat([*train_test_split(first, test_size=0.2, random_state=1), *others], ignore_index=True)
    answers = _answers(first[table["target"]], table)
    for column, words in table.get("words", {}).items():
        first[column] = first[column].astype("str").replace(words)
    named = {column: shown for column, shown in table["columns"].items() if shown}
    return first[list(named)].rename(columns=named).assign(**{ANSWER: answers})


def _frame(file: dict[str, Any], table: dict[str, Any], files: tabgate.Files) -> pd.DataFrame:
    path = files.get(*file["copies"], url=ADDRESS + file["path"], sha256=file["sha256"])
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    if file["path"].endswith(".arff"):
        parsed = arff.loads(content.decode())
        return pd.DataFrame(parsed["data"], columns=[name for name, _ in parsed["attributes"]])
    names = None if file["path"].endswith(".csv") else [*table["columns"], table["target"]]
    return pd.read_csv(io.BytesIO(content), names=names, skipinitialspace=True, dtype="str", keep_default_na=False)


def _answers(target: "pd.Series[Any]", table: dict[str, Any]) -> "pd.Series[Any]":
    if "answers" in table:
        return target.map(dict(zip(table["codes"], table["answers"], strict=True)))
    # With no positive value named, it is a number above the median.
    positive = target.isin(table["positive"]) if "positive" in table else target > target.median()
    return positive.map({False: "No", True: "Yes"})
