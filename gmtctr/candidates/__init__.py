"""Proposes items from the whole catalogue, with one source of candidates a file in `sources/`."""
