# GMT as published: click edges only, about 100 nodes, width 100, mean readout, two draws a row.
defaults:
  - /graph@graph: paper
  - _self_
architecture: gmt
hidden: [100]
trainer: {batch_size: 128, learning_rate: 2e-3, averaging: 0}
search:
  model.layers: [1, 2, 3]
  model.consistency: [0.01, 0.1, 1]
