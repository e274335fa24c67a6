# NFM: an MLP on the sum of all pairwise products.
architecture: nfm
trainer: {embedding_prior: 20}
search:
  model.embedding.dim: [8, 16, 32]
  model.dropout: {low: 0, high: 0.5}
  model.hidden: [[64], [128, 64], [256, 128], [400, 400, 400]]
  model.batch_norm: [false, true]
