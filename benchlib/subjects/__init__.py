"""The programs under test: their manifests and roles, and the environments that they are installed in."""
