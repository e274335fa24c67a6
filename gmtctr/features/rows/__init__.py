"""Blocks that describe the user and the item of a row, chosen by `features.blocks`."""
