# FwFM: an FM with one trainable strength per pair of fields.
architecture: fwfm
trainer: {embedding_prior: 20}
search:
  model.embedding.dim: [8, 16, 32]
  model.linear: [lw, felv, filv]
