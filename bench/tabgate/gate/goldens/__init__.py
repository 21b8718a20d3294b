"""Golden baselines: what one holds, the files that store them, and finding those that are unused."""
