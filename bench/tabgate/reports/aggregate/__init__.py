"""Averages, ranks and tests over stored results: the numbers behind every table."""
