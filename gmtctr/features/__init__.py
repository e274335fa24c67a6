"""What a model is told about the history of a row: one feature block a file."""
