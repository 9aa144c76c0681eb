"""Typed records, and the CSV and RTTM formats that store them."""
