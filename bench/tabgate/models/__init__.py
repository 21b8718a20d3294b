"""Models. A language model and a scikit-learn estimator both turn a `Problem` into `Predictions`."""
