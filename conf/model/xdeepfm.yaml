# xDeepFM: a compressed interaction network beside an MLP.
architecture: xdeepfm
