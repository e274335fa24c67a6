# Wide&Deep: logistic regression plus an MLP.
architecture: wide_deep
