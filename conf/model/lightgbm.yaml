# LightGBM on the same as-of counters as GMT. Needs the `lightgbm` extra.
architecture: lightgbm
