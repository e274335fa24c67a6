# DIEN: a GRU over the user's latest clicks, then one that the candidate gates.
architecture: dien
embedding: {dim: 8}
