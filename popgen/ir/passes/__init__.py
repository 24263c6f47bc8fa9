"""The passes that take a traced program to one that can be written."""
