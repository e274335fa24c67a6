# HGT layers, on GMT's neighbourhoods and node inputs.
defaults: [gmt, _self_]
architecture: hgt
masks: [induced]
link_bias: false
readout: sides
