"""In-context against fine-tuned against boosted trees, as the labelled rows grow. Arguments name other models."""

import sys
import tempfile

import pandas as pd
from sklearn.datasets import load_breast_cancer

import tabgate

MODELS = ["smollm2-135m", "smollm2-135m,finetune=lora", "gboost", "logreg"]
TUMOURS = {"target": "malignant", "task": "Each row measures a breast tumour. Is it malignant?"}


def tumours() -> pd.DataFrame:
    cancer = load_breast_cancer(as_frame=True)
    frame = cancer.data[["mean radius", "mean texture", "mean concavity", "worst area"]]
    return frame.assign(malignant=cancer.target == 0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        results = tabgate.run(
            {"tumours": tumours()},
            sys.argv[1:] or MODELS,
            **TUMOURS,
            template="default_v1",
            shots=[4, 16, 64],
            seed=[1, 2, 3],
            folder=folder,
        )
        print(results.table(rows="model", columns="shots"))
