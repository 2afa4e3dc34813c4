"""What Skiff promises, checked on every transport between real processes."""
