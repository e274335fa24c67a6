# The same simulated articles, known by their titles instead.
defaults: [simulated_articles, _self_]
vectors: []
text: [title]
