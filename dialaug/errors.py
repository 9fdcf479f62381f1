"""Failures that are not bugs. Anything else that is raised is one."""


class DialaugError(Exception):
    """The job cannot go on, for a reason that the message explains. The command exits 1."""


class InputError(DialaugError):
    """A bad file or setting. The message names the file, line or key. The command exits 2."""
