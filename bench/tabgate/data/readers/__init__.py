"""Readers for table files: CSV, Excel, ARFF and Parquet. Each returns a `RawTable`."""
