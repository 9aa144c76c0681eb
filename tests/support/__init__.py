"""Builders, runners and mock servers that the tests share."""
