"""Write the demo's corpus: how conversations begin in the BYU Chit-Chat Dataset.

The data is by Myers, Etchart and Fulda (2020, "Conversational Scaffolding"), under the MIT licence,
and comes from the package chitchat-dataset. Small talk is what a small model learns in minutes.
"""

import json
import sys
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path

from chitchat_dataset import ConversationDataset

TURNS, MOST_WORDS = (1, 9), 16  # the very first turn is nearly always a bare greeting


def short_exchanges() -> Iterator[list[str]]:
    """Each unbroken stretch of short turns near a conversation's start."""
    for conversation in ConversationDataset():
        for short, stretch in groupby(islice(conversation, *TURNS), lambda turn: 0 < len(turn.split()) <= MOST_WORDS):
            if short and len(turns := list(stretch)) > 1:
                yield turns


if __name__ == "__main__":
    output = Path(sys.argv[1])
    output.parent.mkdir(parents=True, exist_ok=True)
    with output.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps({"turns": turns}, ensure_ascii=False) + "\n" for turns in short_exchanges())
