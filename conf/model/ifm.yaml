# IFM: an FM whose fields an MLP rescales for each row.
architecture: ifm
