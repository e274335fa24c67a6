# xDeepFM: a compressed interaction network beside an MLP.
architecture: xdeepfm
trainer: {embedding_prior: 200}
search:
  model.embedding.dim: [8, 16, 32]
  model.dropout: {low: 0, high: 0.5}
  model.hidden: [[64], [128, 64], [256, 128], [400, 400, 400]]
  model.maps: [[16], [16, 16], [32, 32, 32]]
