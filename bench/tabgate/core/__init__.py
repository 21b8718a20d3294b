"""What every layer shares: registries, settings, hashing, storage and the context of a run."""
