"""The call cache: each distinct request to a model is made once on a machine, and its reply is stored."""
