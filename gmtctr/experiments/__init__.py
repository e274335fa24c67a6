"""A job, a sweep of jobs, and a search for settings."""
