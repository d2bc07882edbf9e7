"""The session manager that users deploy. It imports nothing else of this package."""

from .session_manager import FixedSessionManager

__all__ = ["FixedSessionManager"]
