"""Python functions that a daemon publishes, and the client that calls them."""
