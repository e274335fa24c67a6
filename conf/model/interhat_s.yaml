# InterHAt-S: InterHAt without its Transformer layer.
defaults: [interhat, _self_]
transformer: false
search:
  model.heads: null
