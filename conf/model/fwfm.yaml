# FwFM: an FM with one trainable strength per pair of fields.
architecture: fwfm
