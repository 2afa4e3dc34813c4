"""Starts the implementations, times them in interleaved rounds and checks their data."""
