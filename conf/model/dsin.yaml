# DSIN: a Transformer within each of the user's sessions, and an LSTM across them.
architecture: dsin
embedding: {dim: 8}
