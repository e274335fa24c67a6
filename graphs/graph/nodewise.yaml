# A fixed number of uniform neighbours for each node at each hop.
sampler: nodewise
