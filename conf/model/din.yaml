# DIN: the user's latest clicks, summed under weights that the candidate sets.
architecture: din
