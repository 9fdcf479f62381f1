"""Write the demo's corpus: the short exchanges of the BYU Chit-Chat Dataset.

The data is by Myers, Etchart and Fulda (2020, "Conversational Scaffolding"), under the MIT licence,
and comes from the package chitchat-dataset. Short turns are what a small model learns in minutes.
"""

import json
import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from chitchat_dataset import ConversationDataset

MOST_WORDS = 10


def short_exchanges() -> Iterator[list[str]]:
    """Each unbroken stretch of short turns."""
    for conversation in ConversationDataset():
        for short, stretch in groupby(conversation, lambda turn: 0 < len(turn.split()) <= MOST_WORDS):
            if short and len(turns := list(stretch)) > 1:
                yield turns


if __name__ == "__main__":
    output = Path(sys.argv[1])
    output.parent.mkdir(parents=True, exist_ok=True)
    with output.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps({"turns": turns}, ensure_ascii=False) + "\n" for turns in short_exchanges())
