"""Layouts of plain text."""

import re
from collections.abc import Callable, Iterator
from itertools import chain, groupby, starmap, zip_longest

from dialaug.corpus.readers.dialogues import EOU, Dialogue, Rejected, Turn, make_pair, make_turn, pair_up, split_at_eou
from dialaug.corpus.readers.files import Lines, Unreadable

_CONV = re.compile(r"E\s*$|M(\s|$)")


def marked_layout(lines: list[str]) -> str | None:
    """The layout whose markers are on most of these lines."""
    filled = [line for line in lines if line.strip()]
    tests: dict[str, Callable[[str], object]] = {
        "eou": lambda line: EOU in line,
        "parlai": lambda line: "\t" in line and (line.startswith("text:") or "\ttext:" in line),
        "conv": _CONV.match,
    }
    return next((name for name, test in tests.items() if 2 * sum(map(bool, map(test, filled))) > len(filled)), None)


def unmarked_layout(lines: list[str]) -> str:
    """Blank lines part dialogues, unless they are so few that they may be slips."""
    sizes = [len(list(run)) for filled, run in groupby(lines, lambda line: bool(line.strip())) if filled]
    if len(sizes) > 3 or (len(sizes) > 1 and max(sizes) <= 40):
        return "blocks"
    raise Unreadable(
        "nothing shows where a dialogue ends. Give --layout alternating if odd lines are queries and even "
        "lines their responses, --layout blocks if each line answers the one before, or --separator if "
        "a line holds several turns."
    )


def read_eou(lines: Lines, keep: int) -> Iterator[Dialogue]:
    for number, line in lines:
        if text := line.strip():
            turns = (make_turn(turn, number) for turn in split_at_eou(text))
            yield pair_up(turns, keep, number)


def read_blocks(lines: Lines, keep: int) -> Iterator[Dialogue]:
    turns = (make_turn(line, number) for number, line in lines)
    for blank, block in groupby(turns, lambda turn: turn.flaw == "empty"):
        if not blank:
            yield _pair_block(block, keep)


def read_conv(lines: Lines, keep: int) -> Iterator[Dialogue]:
    for opener, block in groupby((item for item in lines if item[1].strip()), lambda x: x[1].strip() == "E"):
        if not opener:
            yield _pair_block(starmap(_conv_turn, block), keep)


def _pair_block(turns: Iterator[Turn], keep: int) -> Dialogue:
    first = next(turns)
    return pair_up(chain([first], turns), keep, first.line)


def _conv_turn(number: int, line: str) -> Turn:
    if not _CONV.match(line):
        raise Unreadable("each line must be E or start with M.", number)
    return make_turn(line[1:], number)


def read_parlai(lines: Lines, keep: int) -> Iterator[Dialogue]:
    filled = (item for item in lines if item[1].strip())
    for first in filled:
        spare: Dialogue = []
        yield pair_up(_episode(chain([first], filled), spare), keep, first[0]) + spare


def _episode(lines: Lines, spare: Dialogue) -> Iterator[Turn]:
    """Turns up to the episode's end. The dialogue goes on from a line's first label; the rest are spare."""
    for number, line in lines:
        cells = [cell.partition(":") for cell in line.strip().split("\t")]
        fields = {key.strip(): value for key, _, value in cells}
        if not all(colon for _, colon, _ in cells):
            raise Unreadable("each field must be name:value, as in text:Hello.", number)
        done = fields.pop("episode_done", "").strip().lower() in ("true", "1")
        labels = fields.pop("labels", None) or fields.pop("eval_labels", "")
        text, label, *others = map(_unescape, [fields.pop("text", ""), *labels.split("|")])
        yield make_turn(text, number, None, fields)
        yield make_turn(label, number, None, fields)
        spare += [Rejected("other_label", number, text, other) for other in others]
        if done:
            return


def _unescape(text: str) -> str:
    return text.replace(r"\n", "\n").replace(r"\t", "\t").replace("__PIPE__", "|")


def read_alternating(lines: Lines, keep: int) -> Iterator[Dialogue]:
    """Blank lines between pairs are passed over. A query left at the end shows that the rhythm slipped."""
    turns = (make_turn(line, number) for number, line in lines)
    blank = None
    for query in turns:
        if query.flaw == "empty":
            blank = blank or query.line
            continue
        response = next(turns, None)
        if response is None:
            hint = f" The blank line {blank} may be the cause." if blank else ""
            raise Unreadable(f"the last query has no response, so the lines may be out of step.{hint}", query.line)
        if response.flaw == "empty":
            blank = blank or response.line
        yield [make_pair(query, response, [])]


def read_parallel(queries: Lines, responses: Lines) -> Iterator[Dialogue]:
    """Blank lines count, as they keep the files in step; only those at the very end may differ."""
    blanks = range(0)
    for left, right in zip_longest(queries, responses):
        number = (left or right)[0]
        query, response = (make_turn(side and side[1], number) for side in (left, right))
        if query.flaw == response.flaw == "empty":
            blanks = range(blanks.start if blanks else number, number + 1)
            continue
        if not (left and right):
            raise Unreadable(f"the file of {'responses' if left else 'queries'} ends before this line.", number)
        for line in blanks:
            yield [Rejected("empty_query", line)]
        blanks = range(0)
        yield [make_pair(query, response, [])]


READERS: dict[str, Callable[[Lines, int], Iterator[Dialogue]]] = {
    "eou": read_eou,
    "parlai": read_parlai,
    "conv": read_conv,
    "blocks": read_blocks,
    "alternating": read_alternating,
}
