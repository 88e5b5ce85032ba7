"""What may be done to the edges before a method sees them."""
