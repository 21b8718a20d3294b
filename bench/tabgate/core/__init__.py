"""What every layer shares: registries, settings, storage and the context of a run."""
