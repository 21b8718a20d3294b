"""Engines for local weights: transformers and vLLM, and what both need to encode prompts and score labels."""
