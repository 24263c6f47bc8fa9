"""What the commands for maintainers of specs do."""
