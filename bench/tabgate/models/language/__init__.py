"""Language models: their options, their providers, and the protocols by which they are asked."""
