# Logistic regression.
architecture: lr
trainer: {learning_rate: 0.01}
