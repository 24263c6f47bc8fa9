"""The errors that popgen raises."""

from collections.abc import Iterator
from contextlib import contextmanager


class PopgenError(Exception):
    """The base of every error of ours. Its message is complete without a traceback."""


class LoweringError(PopgenError):
    """A call cannot be lowered exactly, or a builder call is wrong."""


class UnfitOption(LoweringError):
    """The graph cannot do what an `option` of its target asks for, for the reason `why`."""

    def __init__(self, option: str, why: str) -> None:
        super().__init__(f"The option `{option}` does not fit this model, since {why}. Export without it.")
        self.option, self.why = option, why


class SpecError(PopgenError):
    """Specs or IR definitions have errors. The message lists them all, each as `file:line: error: cause`."""


class InternalError(PopgenError):
    """popgen itself has crashed. `__cause__` is the exception."""

    @classmethod
    def of(cls, cause: BaseException) -> "InternalError":
        error = cls(
            f"popgen crashed with {type(cause).__name__}: {cause}\n"
            "This is a bug in popgen, not in your model. Please report it, with the traceback and the model's code."
        )
        error.__cause__ = cause
        return error


@contextmanager
def reporting_crashes() -> Iterator[None]:
    """Turn any exception that popgen did not mean to raise into an `InternalError`.

    The system's errors pass, and so do warnings that the caller has made errors.
    """
    try:
        yield
    except (PopgenError, OSError, MemoryError, Warning):
        raise
    except Exception as error:
        raise InternalError.of(error) from error
