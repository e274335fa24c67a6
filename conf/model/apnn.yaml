# APNN (a reconstruction): a PNN with attention over fields and over pairs.
architecture: apnn
trainer: {embedding_prior: 200}
search:
  model.embedding.dim: [8, 16, 32]
  model.dropout: {low: 0, high: 0.5}
  model.hidden: [[64], [128, 64], [256, 128], [400, 400, 400]]
  model.attention_dim: [8, 16, 32]
