"""Files in; arrays, text and millimetres out. The table readers import no image library."""

from pathlib import Path

from thyrofed.errors import InputError


class Unreadable(InputError):
    """A file that cannot be read rightly. A site leaves it out and goes on."""

    def __init__(self, path: Path, cause: str, remedy: str) -> None:
        super().__init__(f"{path}: {cause} {remedy}")
        self.path, self.cause, self.remedy = path, cause, remedy


def require_file(path: Path, max_mb: int | None = None, *, may_be_empty: bool = False) -> None:
    try:
        with path.open("rb") as file:
            size = file.seek(0, 2)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise Unreadable(path, "No such file.", "Check the path, capital letters included.") from None
    except OSError as error:
        raise Unreadable(path, f"{error.strerror}.", "Give a file that this account may read.") from None
    if not size and not may_be_empty:
        raise Unreadable(path, "The file is empty.", "Copy or export it again.")
    if max_mb and size > max_mb * 2**20:
        raise Unreadable(path, f"The file is over {max_mb} MB.", "Check that it is the right file.")
