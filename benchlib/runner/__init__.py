"""Everything between a suite and its records: planning, workers, containment and the witness."""
