"""Encoders: packed rows of embedded items in, one query a position out."""
