"""What a model attends to, as a page and as JSON."""
