# AutoInt+: AutoInt with an MLP on the same embeddings.
defaults: [autoint, _self_]
hidden: [256, 128]
search:
  model.dropout: {low: 0, high: 0.5}
  model.hidden: [[64], [128, 64], [256, 128], [400, 400, 400]]
