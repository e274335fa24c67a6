# Each mask alone, each removed, and co-clicks added to the similarity mask. A removed mask's head
# takes the complete or the induced one.
variants:
  gmt: []
  only-induced: ["model.masks=[induced]"]
  only-similarity: ["model.masks=[similarity]"]
  only-cross: ["model.masks=[cross]"]
  only-complete: ["model.masks=[complete]"]
  no-induced: ["model.masks=[complete,similarity,cross,complete]"]
  no-similarity: ["model.masks=[induced,complete,cross,complete]"]
  no-cross: ["model.masks=[induced,similarity,complete,complete]"]
  no-complete: ["model.masks=[induced,similarity,cross,induced]"]
  co-clicks: [graph.similarity.co_clicks=1]
