"""What a model is told about the past of a row: feature blocks, masks and sequences."""
