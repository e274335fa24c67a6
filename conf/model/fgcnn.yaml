# FGCNN: convolutions generate new fields for an inner PNN.
architecture: fgcnn
trainer: {embedding_prior: 200}
search:
  model.embedding.dim: [4, 8, 16]
  model.dropout: {low: 0, high: 0.5}
  model.hidden: [[64], [128, 64], [256, 128], [400, 400, 400]]
  model.new_maps: [1, 2, 3]
