"""The tables and plots that are made from the measurements."""
