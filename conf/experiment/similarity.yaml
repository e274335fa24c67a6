# The similarity mask as weights, against each node's five nearest neighbours.
variants:
  gmt: []
  knn: [graph.similarity.form=knn]
