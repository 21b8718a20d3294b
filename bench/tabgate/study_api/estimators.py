"""Steps of the baselines' pipelines. Importing this module imports scikit-learn."""

from tabgate.models.estimators.preprocessing import Logistic, PlainEncoder

__all__ = ["Logistic", "PlainEncoder"]
