# HGT layers, on GMT's neighbourhoods and node inputs.
defaults: [gmt, _self_]
architecture: hgt
layers: 2
masks: [induced]
link_bias: false
readout: sides
