# FiBiNET: bilinear products of plain and re-weighted embeddings.
architecture: fibinet
embedding: {dim: 8, init_std: 0.1}
trainer: {embedding_prior: 20}
search:
  model.embedding.dim: [4, 8, 16]
  model.dropout: {low: 0, high: 0.5}
  model.hidden: [[64], [128, 64], [256, 128], [400, 400, 400]]
  model.bilinear: [all, each, interaction]
