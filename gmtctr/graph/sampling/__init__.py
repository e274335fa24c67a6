"""Draws the neighbourhood of a user and an item."""
