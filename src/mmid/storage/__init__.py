"""Output directories, the state database and incremental reuse."""
