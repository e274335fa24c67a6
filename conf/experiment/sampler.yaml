# Greedy sampling against the paper's other samplers, with the same number of nodes.
variants:
  gmt: []
  nodewise: [graph.sampler=nodewise]
  metapath: [graph.sampler=metapath]
  hgsampling: [graph.sampler=hgsampling]
