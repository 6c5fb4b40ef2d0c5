"""What the fake model asks for, where it stops, and how the reply ends: plain data."""
