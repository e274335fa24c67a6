# GMT in its best form, sized for a CPU. docs/results.md shows what its parts are worth.
architecture: gmt
width: 32
layers: 1
activation: relu
layer_dropout: 0
hidden: [128, 64]
embedding: {dim: 8}
consistency: 0
redraw_share: 0.125
node_features: [sides, roles, counters, edges, grades, context, paths]
counters: true
counter_pieces: 16
features: {blocks: [tally, window, trend, votes, affinity, events, content, walks, spectral, moments]}
link_bias: true
pre_norm: true
readout: roots
outcome_loss: 0.5
graph: {neighbours: 11, recency: 1}
trainer:
  learning_rate: 5e-3
  warmup_steps: 50
  embedding_prior: 200
  id_dropout: 0.8
  validations_per_epoch: 2
  monitor: both
  min_page_gain: 0.001
  rate_decay: 0.5
  patience: 3
  loader_share: 0.5
search:
  model.width: [32, 48, 64]
  model.layers: [1, 2, 3]
  model.dropout: {low: 0, high: 0.5}
  graph.neighbours: [7, 11, 19, 29]
