# GraphSAGE layers, on GMT's neighbourhoods and node inputs.
defaults: [gmt, _self_]
architecture: graphsage
heads: 1
masks: [induced]
link_bias: false
readout: sides
