"""Other implementations to measure against, and the workers that time them."""
