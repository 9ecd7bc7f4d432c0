"""Errors that point at a line of the user's kernel."""


class LocatedError(Exception):
    """Has `message`, `file` and `line`; `line` is 0 where no line is to blame."""

    def __init__(self, message: str, file: str = "", line: int = 0) -> None:
        super().__init__(message, file, line)
        self.message = message
        self.file = file
        self.line = line

    def __str__(self) -> str:
        import linecache

        if not self.line:
            return self.message
        source = linecache.getline(self.file, self.line).strip()
        return f"{self.file}:{self.line}: {self.message}" + (f"\n    {source}" if source else "")


class CompileError(LocatedError):
    """A mistake in a kernel, or a kernel that cannot be built on this machine."""


class KernelError(LocatedError, RuntimeError):
    """A fault while a kernel runs."""


class CompileWarning(UserWarning):
    """A kernel that is legal, but is unlikely to mean what its author thinks."""


class TuningError(LocatedError, RuntimeError):
    """A search in which no config can be trusted. The message gives the reasons."""


class TuningWarning(UserWarning):
    """A config that was skipped, a winner that is unchecked, or trouble with the stored winners."""
