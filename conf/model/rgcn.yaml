# R-GCN layers, on GMT's neighbourhoods and node inputs.
defaults: [gmt, _self_]
architecture: rgcn
layers: 2
heads: 1
masks: [induced]
link_bias: false
readout: sides
