# GMT as published: click edges only, about 100 nodes, width 100, mean readout, two draws a row.
defaults:
  - /graph@graph: paper
  - _self_
architecture: gmt
hidden: [100]
trainer:
  batch_size: 128
  averaging: 0
  id_dropout: 0.1
  validations_per_epoch: 2
  min_gain: 0.001
  rate_decay: 0.5
  patience: 3
search:
  model.layers: [1, 2, 3]
  model.consistency: [0.01, 0.1, 1]
