# InterHAt: a Transformer layer, then attention within and across interaction orders.
architecture: interhat
embedding: {init_std: 0.1}
trainer: {embedding_prior: 200}
search:
  model.embedding.dim: [8, 16, 32]
  model.orders: [1, 2, 3, 4]
  model.heads: [1, 2, 4, 8]
