"""Text from users, files and the network, made fit for a terminal."""


def printable(text: str) -> str:
    """With control characters, it could rewrite the screen."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
