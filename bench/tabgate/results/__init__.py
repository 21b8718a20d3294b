"""Cases and their results: `Case`, `Result`, the stored `Record`, and the SQLite store."""
