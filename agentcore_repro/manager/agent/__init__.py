"""One live agent beside what is stored for it: restoring it, saving what it changes, and taking in others' changes."""
