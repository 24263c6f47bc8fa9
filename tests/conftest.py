"""Loads the plugins that the tests share."""

pytest_plugins = ["tests.specs.plugin"]
