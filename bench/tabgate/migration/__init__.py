"""LLMTabBench's configuration, and its tree of result files."""
