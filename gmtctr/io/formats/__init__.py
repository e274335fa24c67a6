"""One file for each format. A loader fills a table of DuckDB, and guesses no type."""
