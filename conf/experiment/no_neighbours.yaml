# GMT against itself with every budget 0: what the graph adds to the counters.
overrides: ["seed=0,1,2"]
variants:
  gmt: []
  no-neighbours: [graph.neighbours=0]
