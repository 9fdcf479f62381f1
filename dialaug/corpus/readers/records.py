"""Records as dialogues, whether they come from a table, JSON, Parquet or Python."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Any

from dialaug.corpus.readers.columns import plain
from dialaug.corpus.readers.dialogues import (
    EOU,
    NO_COLUMNS,
    Columns,
    Dialogue,
    Part,
    Rejected,
    Turn,
    bounded,
    make_pair,
    make_turn,
    rejoined,
    split_at_eou,
)
from dialaug.corpus.readers.fields import Fields, find_fields
from dialaug.corpus.readers.files import Unreadable
from dialaug.corpus.readers.messages import as_list, message_turns, read_messages, speaker_of
from dialaug.corpus.readers.options import ReadOptions
from dialaug.corpus.readers.utterances import Utterance, gather, read_script, read_thread

# A line number with a mapping, a list of turns, or a Rejected that an earlier step has already made.
Records = Iterable[tuple[int, Any]]
BREAK = object()  # an empty row between utterances that have no dialogue id


def read_records(records: Records, options: ReadOptions, header: Iterable[str] = ()) -> Part:
    records = iter(records)
    if any(name.isdecimal() for name in options.columns.values()):
        records = ((line, _numbered(record)) for line, record in records)
    head = list(islice(records, 100))
    keys = (str(key) for _, record in head if isinstance(record, Mapping) for key in record)
    reader = _Reader(dict.fromkeys(chain(header, keys)), options)
    return Part(reader.fields.layout, reader.dialogues(chain(head, records)))


class _Reader:
    """Meanings come from all the keys seen so far, so that a record which lacks one is an empty row."""

    def __init__(self, names: dict[str, None], options: ReadOptions) -> None:
        self.names, self.options, self.keep = names, options, options.context_turns
        self.fields = find_fields(list(names), options) if names else Fields("turns", {}, frozenset())
        if self.fields.layout == "threads" and "dialogue" not in self.fields.keys:
            raise Unreadable(
                "replies name their parents but not their thread. Name it with --dialogue-column, "
                "or read the rows in order with --layout utterances."
            )
        if self.fields.doubtful(names) and not (options.layout or options.query_column or options.response_column):
            raise Unreadable(
                f"{self.fields.keys['response']!r} may hold responses, or only describe each turn. Give --layout "
                "pairs, or --layout utterances with --speaker-column."
            )

    def dialogues(self, records: Records) -> Iterator[Dialogue]:
        if self.fields.layout == "pairs":
            return self._pair_dialogues(records)
        if self.fields.layout == "turns":
            wholes = ((line, self._whole(line, record)) for line, record in records)
            return rejoined(wholes) if "response" in self.fields.keys else map(itemgetter(1), wholes)
        return self._utterance_dialogues(records)

    def _whole(self, line: int, record: Any) -> Dialogue:
        if isinstance(record, Rejected):
            return [record]
        if isinstance(record, list | tuple):
            return read_messages(list(record), line, NO_COLUMNS, self.options)
        if not isinstance(record, Mapping) or not record:
            return [Rejected("not_a_dialogue", line, make_turn(record, line).text)]
        values, columns = self._split(line, record)
        if "response" in values:
            earlier = as_list(values["context"])
            turns = [*([values["context"]] if earlier is None else earlier), values["response"]]
        elif (listed := as_list(values["turns"])) is not None:
            turns = listed
        elif EOU in (text := make_turn(values["turns"], line).text):
            turns = list(split_at_eou(text))
        else:
            return [Rejected("not_a_dialogue" if text else "no_turns", line, text)]
        return read_messages(turns, line, columns, self.options)

    def _pair_dialogues(self, records: Records) -> Iterator[Dialogue]:
        """Rows with one dialogue id stay together, so that a split cannot part them."""
        rows = (self._pair(line, record) for line, record in records)
        if self.options.dialogue_column:
            groups = gather((key or f"\0{line}", line, row) for key, line, row in rows)
            yield from (list(chain.from_iterable(group)) for group in groups)
            return
        for key, run in groupby(rows, itemgetter(0)):
            for _, line, row in run:
                yield bounded(chain(row, *(rest for _, _, rest in bounded(run, line))), line) if key else row

    def _pair(self, line: int, record: Any) -> tuple[str, int, Dialogue]:
        if not isinstance(record, Mapping):
            return "", line, self._whole(line, record)
        values, columns = self._split(line, record)
        query = make_turn(values["query"], line)
        if "addition" in values and query.flaw != "not_text":
            query = make_turn(f"{query.text}\n\n{make_turn(values['addition'], line).text}", line)
        speaker = speaker_of(values.get("role") or self.fields.keys["response"])
        response = make_turn(values["response"], line, speaker, columns)
        context = self._context(line, values["context"], columns) if "context" in values else []
        return _id(values.get("dialogue")), line, [make_pair(query, response, context)]

    def _context(self, line: int, value: object, columns: dict[str, Any]) -> list[str]:
        """Turns that come before a row's query. They make no pairs: each may have a row of its own."""
        earlier = as_list(value)
        if earlier is None and not self.options.context_column:
            columns[self.fields.keys["context"]] = value  # a passage, as in reading comprehension
            return []
        items = [value] if earlier is None else earlier
        if set(map(type, items)) & {list, tuple}:  # Alpaca's history is a list of pairs
            items = [turn for item in items for turn in (item if isinstance(item, list | tuple) else [item])]
        texts: list[str] = []
        for turn in message_turns(items, line, NO_COLUMNS, self.options):
            if turn.flaw:
                texts.clear()
            elif turn.speaker == "system":
                columns["system"] = turn.text
            else:
                texts.append(turn.text)
        return texts[max(0, len(texts) - self.keep) :]

    def _utterance_dialogues(self, records: Records) -> Iterator[Dialogue]:
        read = read_thread if self.fields.layout == "threads" else read_script
        for group in gather(self._utterances(records)):
            if isinstance(group[0], Utterance):
                yield from read(group, self.keep)
            else:
                yield from group

    def _utterances(self, records: Records) -> Iterator[tuple[str, int, Any]]:
        dialogue = ""
        for line, record in records:
            if record is BREAK:
                dialogue = f"\0{line}"
            elif isinstance(record, Rejected):
                # A row that could not be read still stands between its neighbours.
                yield dialogue, line, Utterance(_unusable(record), "", "", "")
            elif not isinstance(record, Mapping):
                yield f"\0{line}", line, self._whole(line, record)
            else:
                values, columns = self._split(line, record)
                # Spreadsheets often give the id on a dialogue's first row only.
                dialogue = _id(values.get("dialogue")) or dialogue
                text, speaker = values["text"], speaker_of(values.get("speaker"))
                turn = _unusable(text) if isinstance(text, Rejected) else make_turn(text, line, speaker, columns)
                links = (_id(values.get(meaning)) for meaning in ("position", "id", "parent"))
                yield dialogue, line, Utterance(turn, *links)

    def _split(self, line: int, record: Columns) -> tuple[dict[str, Any], dict[str, Any]]:
        """A record's values by meaning, and the user's other columns."""
        if not record.keys() <= self.names.keys():
            record = {str(key): value for key, value in record.items()}
            self._learn(line, record)
        values = {meaning: plain(record.get(key)) for meaning, key in self.fields.keys.items()}
        columns = {key: value for key, value in record.items() if key not in self.fields.consumed}
        if "system" in values:
            columns["system"] = values["system"]
        return values, columns

    def _learn(self, line: int, record: Columns) -> None:
        self.names.update(dict.fromkeys(record))
        try:
            fields = find_fields(list(self.names), self.options)
        except Unreadable as error:
            raise Unreadable(str(error), line) from None
        if fields.layout != self.fields.layout or not self.fields.keys.items() <= fields.keys.items():
            raise Unreadable("this record has another layout than those before it.", line)
        self.fields = fields


def _unusable(row: Rejected) -> Turn:
    return Turn(f"{row.query}\t{row.response}".strip(), row.reason, row.line)


def _numbered(record: Any) -> Any:
    """A list as a row whose columns are called 1, 2 and so on."""
    return {str(at): cell for at, cell in enumerate(record, 1)} if type(record) in (list, tuple) else record


def _id(value: object) -> str:
    """Ids compare as text, and 12.0 is 12: a data frame makes floats of an id column that has gaps."""
    return make_turn(value, 0).text.removesuffix(".0")
