# AdnFM (a reconstruction): DeepFM with attention over its hidden layers.
architecture: adnfm
trainer: {embedding_prior: 200}
search:
  model.embedding.dim: [8, 16, 32]
  model.dropout: {low: 0, high: 0.5}
  model.hidden: [[64, 64], [128, 128, 128], [256, 256, 256]]
