# BST: a Transformer layer over the user's latest clicks and the candidate.
architecture: bst
embedding: {dim: 8}
search:
  model.embedding.dim: [4, 8, 16]
  model.dropout: {low: 0, high: 0.5}
  model.length: [10, 20, 50]
  model.heads: [1, 2, 4]
