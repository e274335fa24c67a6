# DCN: cross layers of one weight vector each, beside an MLP.
architecture: dcn
trainer: {embedding_prior: 200}
search:
  model.embedding.dim: [8, 16, 32]
  model.dropout: {low: 0, high: 0.5}
  model.hidden: [[64], [128, 64], [256, 128], [400, 400, 400]]
  model.cross_layers: [1, 2, 3, 4]
