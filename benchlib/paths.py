"""Where things are, in a checkout and in an installed wheel."""

import os
from pathlib import Path

from platformdirs import user_cache_path

PACKAGE = Path(__file__).resolve().parent
ADAPTERS = PACKAGE / "adapters"

# A wheel carries these inside the package; a checkout keeps them beside it.
_ROOT = PACKAGE if (PACKAGE / "notebooks").is_dir() else PACKAGE.parent
NOTEBOOKS = _ROOT / "notebooks"
DATA = _ROOT / "data"


def project_file(name: str) -> Path:
    """By its path in the repository."""
    return (PACKAGE.parent if name.startswith("benchlib/") else _ROOT) / name


def cache() -> Path:
    return Path(os.environ.get("BENCHLIB_CACHE") or user_cache_path("cutoff-study")).resolve()
