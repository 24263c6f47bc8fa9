"""Turns the syntax of rules into the typed tree, and reports what is wrong with them."""
