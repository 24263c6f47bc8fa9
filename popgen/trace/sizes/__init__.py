"""Dynamic numbers, and the questions that code asks about them."""
