# FFM: an FM in which a value has one vector per other field.
architecture: ffm
embedding: {dim: 4}
