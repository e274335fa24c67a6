# DIFM: an FM whose fields self-attention and an MLP rescale for each row.
architecture: difm
