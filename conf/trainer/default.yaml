# Changes nothing: the defaults in docs/reference.md apply, or those that the model's config prefers.
{}
