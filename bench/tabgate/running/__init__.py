"""Runs a case: from a grid to its cases, and from each case to its result.

`axes` expands a grid into cases. `preparation` splits the table, draws the examples and applies the shift. `evaluation`
asks the model and builds the `Result`.
"""
