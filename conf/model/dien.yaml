# DIEN: a GRU over the user's latest clicks, then one that the candidate gates.
architecture: dien
embedding: {dim: 8}
trainer: {embedding_prior: 200}
search:
  model.embedding.dim: [4, 8, 16]
  model.dropout: {low: 0, high: 0.5}
  model.length: [10, 20, 50]
  model.auxiliary_loss: {low: 0.01, high: 1, log: true}
