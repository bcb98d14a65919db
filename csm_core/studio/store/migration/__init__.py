"""Reads formats 1 and 2. No code outside this package knows of them."""

from csm_core.studio.store.migration.database import migrate
from csm_core.studio.store.migration.project import convert_project

__all__ = ["convert_project", "migrate"]
