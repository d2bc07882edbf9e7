"""Was my session hit? Reads a stored session, and never writes to it."""

from .checks import Finding
from .sources import Session, read_file, read_service, sessions_in
from .verdict import Audit, audit

__all__ = ["Audit", "Finding", "Session", "audit", "read_file", "read_service", "sessions_in"]
