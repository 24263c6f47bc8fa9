"""Specs to code, one module a stage."""
