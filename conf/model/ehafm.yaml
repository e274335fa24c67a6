# EHAFM (a reconstruction): multi-head, bit-wise attention over projected embeddings.
architecture: ehafm
embedding: {dim: 8, init_std: 0.1}
trainer: {embedding_prior: 200}
search:
  model.embedding.dim: [4, 8, 16]
  model.projection: [16, 32, 64]
  model.layers: [1, 2, 3]
  model.heads: [1, 2, 3]
