"""One function per job. The commands call these, and each module imports only what it needs."""
