# The primary config. Where no data or model is chosen, they are `simulated` and `gmt`.
defaults:
  - data: null
  - model: null
  - graph: null
  - trainer: null
  - experiment: null
  - _self_

# What `gmtctr tune` varies for every neural model, beside the `search` in the model's own config.
search:
  trainer.learning_rate: {low: 3e-4, high: 1e-2, log: true}
  trainer.embedding_prior: {low: 1, high: 2000, log: true}
  trainer.id_dropout: {low: 0, high: 0.9}
