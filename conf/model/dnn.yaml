# An MLP on the concatenated embeddings.
architecture: dnn
