# InterHAt: a Transformer layer, then attention within and across interaction orders.
architecture: interhat
embedding: {init_std: 0.1}
