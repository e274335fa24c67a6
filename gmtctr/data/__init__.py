"""A data set: its schema, its arrays, and how it is built from files."""
