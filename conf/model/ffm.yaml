# FFM: an FM in which a value has one vector per other field.
architecture: ffm
embedding: {dim: 4}
search:
  model.embedding.dim: [2, 4, 8]
