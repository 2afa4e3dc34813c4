"""What is particular to one transport."""
