# FGCNN: convolutions generate new fields for an inner PNN.
architecture: fgcnn
