"""Text and vector columns, from their cells to the short vectors that models read."""
