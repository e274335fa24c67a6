# BST: a Transformer layer over the user's latest clicks and the candidate.
architecture: bst
embedding: {dim: 8}
