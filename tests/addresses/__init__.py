"""Names, wildcards, unix: addresses, and listeners that start late."""
