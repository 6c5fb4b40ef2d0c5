"""Checks a user's own agent with the study's server, records and verdicts. See docs/check.md."""
