# Deep Crossing: residual units on the concatenated embeddings.
architecture: deep_crossing
