"""In-context against fine-tuned against boosted trees, as the labelled rows grow. Arguments name other models."""

import sys
import tempfile

from sklearn.datasets import load_breast_cancer

import tabgate

MODELS = ["smollm2-135m", "smollm2-135m,finetune=lora", "gboost", "logreg"]

if __name__ == "__main__":
    cancer = load_breast_cancer(as_frame=True)
    frame = cancer.data[["mean radius", "mean texture", "mean concavity", "worst area"]]
    with tempfile.TemporaryDirectory() as folder:
        results = tabgate.run(
            {"tumours": frame.assign(malignant=cancer.target == 0)},
            sys.argv[1:] or MODELS,
            target="malignant",
            task="Each row measures a breast tumour. Is it malignant?",
            shots=[4, 16, 64],
            seed=[1, 2, 3],
            folder=folder,
        )
        print(results.table(rows="model", columns="shots"))
