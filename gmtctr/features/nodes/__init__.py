"""Blocks that describe the nodes of a neighbourhood, chosen by `model.node_features`."""
