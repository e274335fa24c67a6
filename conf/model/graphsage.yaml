# GraphSAGE layers, on GMT's neighbourhoods and node inputs.
defaults: [gmt, _self_]
architecture: graphsage
layers: 2
heads: 1
masks: [induced]
link_bias: false
readout: sides
