"""The one comparison of two sets of predictions: pair, validate, estimate, decide, render."""
