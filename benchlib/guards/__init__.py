"""The fixes. Each is one file that imports nothing from benchlib, so it can be copied."""
