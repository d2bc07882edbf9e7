"""From a session's events to what an agent holds. No I/O: the events come from an iterator."""
