"""The store of added events and entities, in SQLite or in PostgreSQL."""
