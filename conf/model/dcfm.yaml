# DCFM (a reconstruction): hidden layers, a cross network and an FM, feeding one MLP.
architecture: dcfm
