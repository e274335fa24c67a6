# DIN: the user's latest clicks, summed under weights that the candidate sets.
architecture: din
length: 50
trainer: {embedding_prior: 200}
search:
  model.embedding.dim: [4, 8, 16]
  model.dropout: {low: 0, high: 0.5}
  model.length: [10, 20, 50]
  model.attention_hidden: [[32], [80, 40]]
