# DeepFM: a factorisation machine and an MLP on shared embeddings.
architecture: deepfm
