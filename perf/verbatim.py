"""The tests of verbatim memory on real weights: SmolLM2-135M before and after it is trained on a table's text."""

import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import tabgate
from tabgate.core.settings import load_settings
from tabgate.models.specs import resolve_model
from tabgate.running.axes import expand_grid
from tabgate.running.evaluation import Evaluator
from tabgate.studies.verbatim.report import SEEN, verdict

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROWS, STEPS, WINDOWS, WINDOW_ROWS = 40, 50, 3, 11


def made_up_table(seed: int) -> pd.DataFrame:
    random = np.random.RandomState(seed)
    numbers = {name: random.randint(10, 99, ROWS) for name in ("age", "visits", "spend")}
    return pd.DataFrame(numbers).assign(left=random.choice(["no", "yes"], ROWS))


def train_on(text: str, folder: Path) -> None:
    """Train every weight on stretches of the text, as pretraining would meet them."""
    torch.manual_seed(0)
    random = np.random.RandomState(0)
    tokenizer = AutoTokenizer.from_pretrained(BASE)
    network = AutoModelForCausalLM.from_pretrained(BASE, dtype=torch.float32)
    optimizer = torch.optim.AdamW(network.parameters(), lr=5e-4)
    lines = text.splitlines(keepends=True)
    for _ in range(STEPS):
        starts = random.randint(-4, len(lines) - WINDOW_ROWS + 4, WINDOWS).clip(min=0)
        stretches = ["".join(lines[start : start + WINDOW_ROWS]) for start in starts]
        batch = tokenizer(stretches, padding=True, return_tensors="pt")
        network(**batch, labels=batch.input_ids.masked_fill(batch.attention_mask == 0, -100)).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def is_seen(table: str, name: str, model: str) -> bool:
    (case,) = expand_grid("verbatim", {"dataset": table, "shots": 0, "rows": 4}, [resolve_model(model)])
    with closing(Evaluator(load_settings())) as evaluator:
        tests = evaluator.evaluate(case).findings["verbatim"]
    counts = "; ".join(f"{test} {own['hits']} of {own['tries']}" for test, own in tests.items())
    print(f"{name}, on the table {table}: {verdict(tests)} ({counts})", flush=True)
    return verdict(tests) == SEEN


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for seed, table in enumerate(("taught", "other")):
            made_up_table(seed).to_csv(folder / f"{table}.csv", index=False)
            # Without held_out, weights from a folder are refused, since they may have seen the table.
            tabgate.register_dataset(table, file=folder / f"{table}.csv", target="left", held_out=True)
        before = is_seen("taught", "Before", "smollm2-135m")
        train_on((folder / "taught.csv").read_text(), folder / "weights")
        after = is_seen("taught", "After", f"hf:{folder / 'weights'}")
        other = is_seen("other", "After", f"hf:{folder / 'weights'}")
    sys.exit(before or not after or other)
