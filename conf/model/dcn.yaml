# DCN: cross layers of one weight vector each, beside an MLP.
architecture: dcn
