defaults:
  - data: simulated
  - model: gmt
  - graph: default
  - trainer: default
  - experiment: null
  - _self_

hydra:
  searchpath: [pkg://gmtctr.graphs]
