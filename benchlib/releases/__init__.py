"""A subject over time: what each release does, and at which one that changed."""
