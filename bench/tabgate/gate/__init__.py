"""The release gate: golden baselines, and the verdict on a result against its golden."""
