# Deep Crossing: residual units on the concatenated embeddings.
architecture: deep_crossing
trainer: {embedding_prior: 200}
search:
  model.embedding.dim: [8, 16, 32]
  model.dropout: {low: 0, high: 0.5}
  model.hidden: [[128], [128, 128], [256, 256, 256]]
