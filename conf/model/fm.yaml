# FM: first-order weights and the inner products of all pairs of fields.
architecture: fm
