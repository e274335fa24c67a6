# Nodes drawn for each root. A neighbourhood has up to twice as many, and the two roots.
variants:
  gmt: []
  no-neighbours: [graph.neighbours=0]
  neighbours-5: [graph.neighbours=5]
  neighbours-23: [graph.neighbours=23]
