# HoAFM: high-order interactions under trainable bit-wise weights.
architecture: hoafm
embedding: {init_std: 0.1}
trainer: {embedding_prior: 20}
search:
  model.embedding.dim: [8, 16, 32]
  model.dropout: {low: 0, high: 0.5}
  model.layers: [1, 2, 3]
