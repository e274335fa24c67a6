# The item's recent clicks, mapped to a probability. It knows nothing of the user.
architecture: popularity
features: {blocks: [trend]}
trainer: {learning_rate: 0.03}
search:
  trainer.learning_rate: {low: 0.01, high: 0.1, log: true}
