# GAT layers, on GMT's neighbourhoods and node inputs.
defaults: [gmt, _self_]
architecture: gat
masks: [induced]
link_bias: false
readout: sides
