# AutoInt's depth, its residual connections, and the MLP of AutoInt+.
overrides: [model=autoint, model.layers=3, "seed=0,1,2"]
variants:
  autoint: ["model.layers=0,1,2,3,4"]
  no-residual: [model.residual=false]
  autoint_plus: [model=autoint_plus, "model.hidden=[400,400]"]
