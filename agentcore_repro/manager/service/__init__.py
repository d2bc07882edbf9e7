"""Talking to AgentCore Memory: its clients, one session's events, and the queue of writes."""
