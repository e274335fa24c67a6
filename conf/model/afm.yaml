# AFM: attention over the products of pairs of fields.
architecture: afm
embedding: {init_std: 0.03}
