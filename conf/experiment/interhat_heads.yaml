# InterHAt's number of Transformer heads, and InterHAt-S, which has no Transformer layer.
overrides: ["seed=0,1,2"]
variants:
  interhat: [model=interhat, "model.heads=1,2,4,8,12"]
  interhat_s: [model=interhat_s]
