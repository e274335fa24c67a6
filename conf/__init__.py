"""Hydra config groups: data, model, trainer and experiment."""
