# Derived from the schema: the log, every relation table, and up to three grouping columns.
{}
