# AutoInt: stacked self-attention over the fields.
architecture: autoint
trainer: {embedding_prior: 200}
search:
  model.embedding.dim: [8, 16, 32]
  model.layers: [1, 2, 3]
  model.heads: [1, 2, 4]
  model.layer_norm: [false, true]
