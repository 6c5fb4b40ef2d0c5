"""The fake model server: what it says to each request, and the HTTP shell that sends it."""
