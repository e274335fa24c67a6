# PNN: an MLP on the embeddings and their inner or outer products.
architecture: pnn
