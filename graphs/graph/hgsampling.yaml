# HGSampling (Hu et al., WWW 2020): a few nodes of each type a round, by squared score.
sampler: hgsampling
