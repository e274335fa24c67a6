"""Graph recipes: the Hydra group `graph`."""
