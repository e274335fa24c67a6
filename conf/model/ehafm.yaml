# EHAFM (a reconstruction): multi-head, bit-wise attention over projected embeddings.
architecture: ehafm
embedding: {dim: 8, init_std: 0.1}
