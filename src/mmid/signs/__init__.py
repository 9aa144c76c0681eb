"""Signer-independent sign recognition (Ferreira et al.)."""
