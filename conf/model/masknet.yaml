# MaskNet: hidden layers under masks computed from the row itself.
architecture: masknet
embedding: {init_std: 0.1}
