# DSIN: a Transformer within each of the user's sessions, and an LSTM across them.
architecture: dsin
embedding: {dim: 8}
trainer: {embedding_prior: 200}
search:
  model.embedding.dim: [4, 8, 16]
  model.dropout: {low: 0, high: 0.5}
  model.length: [10, 20, 50]
  model.sessions: [2, 5, 10]
