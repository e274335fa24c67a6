# The published graph: clicks only, uniform first hop, and no cap on the edges read.
non_clicks: false
sampler: greedy
neighbours: 49
max_edges_read: null
recency: 0
