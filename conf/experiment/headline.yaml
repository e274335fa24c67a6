# GMT against its own control, trees on the same counters, and DeepFM with and without them.
overrides: ["seed=0,1,2"]
variants:
  gmt: []
  no-neighbours: [graph.neighbours=0]
  lightgbm: [model=lightgbm]
  deepfm-history: [model=deepfm, features.history=true]
  deepfm: [model=deepfm]
