"""Neighbourhood-aware click-through-rate prediction."""
