"""What makes up a score, and what a model attends to, as a page and as JSON."""
