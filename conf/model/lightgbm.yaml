# LightGBM on the same as-of counters as GMT. Needs the `lightgbm` extra.
architecture: lightgbm
features: {blocks: [tally, window, trend, votes, affinity, events, content, walks, spectral, moments]}
search:
  model.learning_rate: {low: 0.01, high: 0.1, log: true}
  model.leaves: [7, 15, 31, 63, 127]
  model.min_rows_in_leaf: [20, 100, 500]
  model.feature_share: {low: 0.2, high: 1}
