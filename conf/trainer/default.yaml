# Changes nothing: the defaults in docs/training.md apply, or those that the model's config prefers.
{}
