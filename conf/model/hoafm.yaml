# HoAFM: high-order interactions under trainable bit-wise weights.
architecture: hoafm
embedding: {init_std: 0.1}
