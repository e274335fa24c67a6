# FNN: a tanh MLP whose inputs start from a trained FM's weights.
architecture: fnn
