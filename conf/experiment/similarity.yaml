# The similarity mask as weights, against each node's five nearest neighbours, and with co-clicks.
variants:
  gmt: []
  knn: [graph.similarity.form=knn]
  co-clicks: [graph.similarity.co_clicks=2]
