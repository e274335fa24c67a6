# The weight of the consistency loss, and the share of rows that are drawn twice for it.
variants:
  gmt: []
  consistency-0.1: [model.consistency=0.1]
  consistency-1: [model.consistency=1]
  every-row-twice: [model.consistency=0.1, model.redraw_share=1]
