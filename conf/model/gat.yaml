# GAT layers, on GMT's neighbourhoods and node inputs.
defaults: [gmt, _self_]
architecture: gat
layers: 2
masks: [induced]
link_bias: false
readout: sides
