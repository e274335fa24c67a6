# DCNv2: cross layers of one matrix each, beside an MLP.
architecture: dcnv2
trainer: {embedding_prior: 400}
search:
  model.embedding.dim: [8, 16, 32]
  model.dropout: {low: 0, high: 0.5}
  model.hidden: [[64], [128, 64], [256, 128], [400, 400, 400]]
  model.cross_layers: [1, 2, 3, 4]
  model.structure: [parallel, stacked]
