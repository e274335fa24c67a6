# FiBiNET: bilinear products of plain and re-weighted embeddings.
architecture: fibinet
embedding: {dim: 8, init_std: 0.1}
