# AFM: attention over the products of pairs of fields.
architecture: afm
embedding: {init_std: 0.03}
trainer: {learning_rate: 0.01, embedding_prior: 2}
search:
  model.embedding.dim: [8, 16, 32]
  model.dropout: {low: 0, high: 0.5}
  model.attention_dim: [8, 16, 32]
