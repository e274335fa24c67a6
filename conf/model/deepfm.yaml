architecture: deepfm
