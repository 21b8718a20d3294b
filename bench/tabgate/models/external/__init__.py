"""Models that run outside tabgate: a file of predictions, a Python function, and an HTTP endpoint."""
