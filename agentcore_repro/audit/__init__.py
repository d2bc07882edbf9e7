"""Was my session hit, and can its state be brought back? Only `repair.apply` writes."""

from .findings import Finding
from .service import read_service
from .sources import Session, read_file, sessions_in
from .verdict import Audit, audit

__all__ = ["Audit", "Finding", "Session", "audit", "read_file", "read_service", "sessions_in"]
