# Logistic regression.
architecture: lr
trainer: {learning_rate: 0.01}
search:
  model.embedding.numeric: [linear, buckets]
  trainer.learning_rate: {low: 1e-3, high: 0.1, log: true}
