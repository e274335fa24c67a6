# GMT against its own control, trees on the same counters, and DeepFM with and without them.
overrides: ["seed=0,1,2"]
variants:
  gmt: []
  no-neighbours: [graph.neighbours=0]
  lightgbm: [model=lightgbm]
  deepfm-history:
    - model=deepfm
    - features.history=true
    - trainer.learning_rate=1e-3
    - trainer.embedding_prior=0
    - trainer.id_dropout=0.1
    - trainer.averaging=0.99
  deepfm: [model=deepfm]
