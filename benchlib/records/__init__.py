"""What trials leave behind: the stored format, its files, the verdicts, and the table of them."""
