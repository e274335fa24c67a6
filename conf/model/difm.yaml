# DIFM: an FM whose fields self-attention and an MLP rescale for each row.
architecture: difm
trainer: {embedding_prior: 20}
search:
  model.embedding.dim: [8, 16, 32]
  model.dropout: {low: 0, high: 0.5}
  model.hidden: [[64], [128, 64], [256, 128], [400, 400, 400]]
  model.heads: [1, 2, 4]
