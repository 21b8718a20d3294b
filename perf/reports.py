"""All the reports over 10,000 cases of 256 rows, and how the page then answers in Chromium.

The cases have the shape of LLMTabBench's grid. One real result for each table gives the rows, and scores are drawn.
Each row of a language model's case has its real prompt.
"""

import json
import shutil
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from tabgate import evaluate, register_dataset, suite
from tabgate.core.storage import pack_arrays
from tabgate.models.language.row_protocol import row_questions
from tabgate.models.predictions import Predictions
from tabgate.models.specs import resolve_models
from tabgate.project import open_project
from tabgate.reports.writing import write_reports
from tabgate.results.result import TRANSCRIPT
from tabgate.results.store import ResultStore
from tabgate.results.transcript import pack_transcript
from tabgate.running.axes import MAIN_STUDY, expand_grid
from tabgate.running.evaluation import Evaluator
from tabgate.stats.metrics import estimate_all_metrics

CASES, MAX_SECONDS = 10_000, 30
MODELS = ("logreg", "rf", "knn", "smollm2-135m", "smollm2-360m", "smollm2-1.7b", "qwen3-1.7b", "qwen3-8b")
AXES = {
    "dataset": suite("llmtabbench"),
    "serializer": ["feat_val", "feat_val_masked", "html", "markdown", "markdown_masked"],
    "shots": [0, 4, 8, 16, 32, 64],
    "seed": range(5),
    "rows": 256,
}


def fill(store: ResultStore) -> None:
    # A local copy of an OpenML task lacks its folds.
    for name in suite("llmtabbench"):
        register_dataset(name, like=name, split="kfold")
    real = {name: evaluate(name, "logreg-plain", shots=16, rows=256) for name in suite("llmtabbench")}
    evaluator, random, prompts = Evaluator(open_project()), np.random.RandomState(0), {}
    for case in expand_grid(MAIN_STUDY, AXES, resolve_models(MODELS))[:CASES]:
        like = real[case.dataset]
        exhibits = dict(like.exhibits)
        if case.serializer:
            if case.key not in prompts:
                problem = evaluator.set_up(case).problems[0]
                asked = row_questions(problem, case.model.language).prompts
                prompts[case.key] = pack_transcript(asked, ["1"] * len(asked))
            exhibits[TRANSCRIPT] = prompts[case.key]
        scores = (like.labels - 0.5) * np.log1p(case.shots) * len(case.model.name) / 30 + random.normal(
            size=like.n_test
        )
        result = replace(like, case=case, predictions=Predictions((scores > 0) * 1.0, scores), exhibits=exhibits)
        result = replace(result, metrics=estimate_all_metrics(result.task, result.sample))
        store.put(result.record(), pack_arrays(result.stored_arrays()))


def main(folder: Path) -> int:
    settings, store = open_project(), ResultStore(folder)
    if store.is_empty():
        fill(store)
    started = time.perf_counter()
    for record in store.records():
        json.dumps(store.result(record).summary())
    reading, started = time.perf_counter() - started, time.perf_counter()
    write_reports(store, settings.gate)
    seconds, page_file = time.perf_counter() - started, folder / "report.html"
    print(f"all reports in {seconds:.1f} s, which is {seconds / reading:.1f} times one reading of the store")
    print(f"report.html has {page_file.stat().st_size / 1e6:.1f} MB")

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for name, action in {
            "open": lambda: page.goto(page_file.as_uri()),
            "sort": lambda: page.click("[id='page:cases'] th:has-text('score') button"),
            "filter": lambda: page.fill("#cases input[name=q]", "compas html"),
            "open a case": lambda: (page.click("[id='page:cases'] tbody a"), page.wait_for_selector("article h1")),
        }.items():
            started = time.perf_counter()
            action()
            print(f"{name}: {time.perf_counter() - started:.2f} s")
    return int(seconds > MAX_SECONDS)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(sys.argv[1] if sys.argv[1:] else scratch).resolve()))
