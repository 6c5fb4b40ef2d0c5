"""A reproduction for a subject's maintainers: one file that needs nothing of ours, and a draft report."""
