"""Failures that end a command with one message instead of a traceback."""


class ThyrofedError(Exception):
    """Something outside the user's input went wrong, and the message says what. Exit status 1."""

    exit_status = 1


class InputError(ThyrofedError):
    """The user's input is wrong. The message names the cause and the remedy. Exit status 2."""

    exit_status = 2
