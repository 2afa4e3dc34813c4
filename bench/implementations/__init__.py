"""What is measured: Skiff, other libraries and the baselines. registry.py lists them."""
