# FinalMLP: two gated MLP streams, joined by a multi-head bilinear form.
architecture: finalmlp
