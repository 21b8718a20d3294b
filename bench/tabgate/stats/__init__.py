"""Metrics, their confidence intervals, and paired differences. `docs/statistics.md` describes the methods."""
