"""Models that read a sampled neighbourhood."""
