# EHAFM with one thing changed at a time: its projection, the width of that, its layers, its heads.
overrides: [model=ehafm, model.projection=32, model.layers=2, model.heads=2, "seed=0,1,2"]
variants:
  ehafm: []
  no-projection: [model.projection=null]
  width: ["model.projection=16,64,128"]
  layers: ["model.layers=1,3,4"]
  heads: ["model.heads=1,3,4"]
