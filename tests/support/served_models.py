"""Trains and saves the models that a real server serves. It runs in that server's environment, beside train.csv."""

import json
import sys
from pathlib import Path

import joblib
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

NUMBERS = ["usage", "calls", "noise"]
train, test = pd.read_csv("train.csv"), pd.read_csv("test.csv")
features = [*NUMBERS, "region"]

encoder = make_column_transformer((OneHotEncoder(), ["region"]), (SimpleImputer(), NUMBERS))
pipeline = make_pipeline(encoder, LogisticRegression()).fit(train[features], train.churned)
on_numbers = make_pipeline(SimpleImputer(), LogisticRegression()).fit(train[NUMBERS].to_numpy(), train.churned)
regressor = make_pipeline(SimpleImputer(), LinearRegression()).fit(train[NUMBERS].to_numpy(), train.spend)

if sys.argv[1] == "mlflow":
    import mlflow

    mlflow.sklearn.save_model(
        pipeline,
        "mlflow_model",
        signature=mlflow.models.infer_signature(train[features]),
        pyfunc_predict_fn="predict_proba",
        serialization_format="cloudpickle",
        pip_requirements=[],
    )

one_tensor = [{"name": "input-0", "datatype": "FP64", "shape": [-1, len(NUMBERS)]}]
for name, model, inputs in (
    ("frame", pipeline, []),
    ("tensor", on_numbers, one_tensor),
    ("spend", regressor, one_tensor),
):
    folder = Path("mlserver", name)
    folder.mkdir(parents=True)
    joblib.dump(model, folder / "model.joblib")
    settings = {"name": name, "implementation": "mlserver_sklearn.SKLearnModel", "inputs": inputs}
    (folder / "model-settings.json").write_text(json.dumps(settings | {"parameters": {"uri": "./model.joblib"}}))

own = {
    "frame": pipeline.predict_proba(test[features])[:, 1],
    "tensor": on_numbers.predict_proba(test[NUMBERS].to_numpy())[:, 1],
    "spend": regressor.predict(test[NUMBERS].to_numpy()),
}
pd.DataFrame(own).to_csv("own.csv", index=False)
