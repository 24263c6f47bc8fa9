"""Views, and the writes that pass through them."""
