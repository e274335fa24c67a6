# DCNv2: cross layers of one matrix each, beside an MLP.
architecture: dcnv2
