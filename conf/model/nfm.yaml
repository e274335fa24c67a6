# NFM: an MLP on the sum of all pairwise products.
architecture: nfm
