# A plain Transformer on GMT's neighbourhoods and node inputs: its attention ignores the edges.
defaults: [gmt, _self_]
masks: [complete]
link_bias: false
