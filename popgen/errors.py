"""The errors that popgen raises."""


class PopgenError(Exception):
    """The base of every error of ours. Its message is complete without a traceback."""


class LoweringError(PopgenError):
    """A call cannot be lowered exactly, or a builder call is wrong."""


class SpecError(PopgenError):
    """Specs or IR definitions have errors. The message lists them all."""
