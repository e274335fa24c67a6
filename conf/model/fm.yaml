# FM: first-order weights and the inner products of all pairs of fields.
architecture: fm
search:
  model.embedding.dim: [8, 16, 32]
  model.embedding.init_std: {low: 1e-3, high: 0.1, log: true}
