"""The stored format (docs/stored-format.md): from messages and state to event payloads, and back. No I/O."""
