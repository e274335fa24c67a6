# AdnFM (a reconstruction): DeepFM with attention over its hidden layers.
architecture: adnfm
