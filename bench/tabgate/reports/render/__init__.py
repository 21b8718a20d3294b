"""The output formats: HTML, Markdown, LaTeX, CSV and Parquet."""
