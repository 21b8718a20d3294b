"""scikit-learn estimators as models: the baselines, and the user's own."""
