"""How a table's rows are divided: training and test rows, and the few-shot examples."""
