"""Scenarios, a lag probe and checks of the fake's assumptions, against a real AgentCore Memory."""

from .run import Plan, Results

__all__ = ["Plan", "Results"]
