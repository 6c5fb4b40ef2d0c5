"""From verdicts to tables, figures, the write-up and the report page."""
