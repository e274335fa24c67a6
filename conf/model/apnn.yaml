# APNN (a reconstruction): a PNN with attention over fields and over pairs.
architecture: apnn
