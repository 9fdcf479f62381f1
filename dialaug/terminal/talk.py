"""`dialaug chat`: a line in and replies out, at a terminal or through a pipe."""

import sys
from typing import TYPE_CHECKING

from dialaug.errors import InputError
from dialaug.terminal.text import printable

if TYPE_CHECKING:
    from dialaug.conversation import Conversation


def talk(conversation: "Conversation", replies: int) -> None:
    """Through a pipe, each line in gives exactly `replies` lines out, empty where there is no reply."""
    typed = sys.stdin.isatty()
    if typed:
        print("An empty line starts a new conversation, and Ctrl-D ends it.", file=sys.stderr)
    while True:
        try:
            text = input("> " * typed)
        except EOFError:
            return
        except UnicodeError:
            raise InputError(f"the input is not {sys.stdin.encoding} text.") from None
        found = conversation.say(text, replies) if text.strip() else []
        if not text.strip():
            conversation.turns.clear()
        elif not found:
            print("No reply passed the filters.", file=sys.stderr)
        lines = [printable(" ".join(reply.split())) for reply in found]
        for line in lines if typed else lines + [""] * (replies - len(lines)):
            print(line, flush=True)
