# MaskNet: hidden layers under masks computed from the row itself.
architecture: masknet
embedding: {init_std: 0.1}
trainer: {embedding_prior: 200}
search:
  model.embedding.dim: [8, 16, 32]
  model.dropout: {low: 0, high: 0.5}
  model.structure: [parallel, serial]
  model.blocks: [1, 3, 5]
