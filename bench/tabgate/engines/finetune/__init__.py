"""Fine-tuning a local model on a case's examples, and caching the trained weights."""
