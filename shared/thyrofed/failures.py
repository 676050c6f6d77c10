"""Ctrl-C, a full disk and a lack of memory, in words."""

import errno


def is_out_of_memory(error: BaseException) -> bool:
    """Torch raises a RuntimeError, which for the CPU and for Apple's GPUs only its text tells apart."""
    signs = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)
    )


def in_words(error: BaseException) -> str:
    """One message, with the notes that callers have added on what was kept."""
    cause = str(error)
    if isinstance(error, KeyboardInterrupt):
        cause = "Interrupted."
    elif is_out_of_memory(error):
        cause = f"Out of memory. {cause}".strip()
    elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        cause = f"The disk is full, so {error.filename or 'a file'} could not be written. Free some space."
    return " ".join([cause, *getattr(error, "__notes__", ())])
