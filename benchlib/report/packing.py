"""The page's table of trials, as indexes into one list of strings: most evidence is shared by many trials."""

import base64
import gzip
from collections.abc import Iterable
from functools import cache

import msgspec
import pandas as pd

from benchlib.report import evidence

# Between them these name one trial, and so make its address.
KEY = ["subject", "version", "wire", "style", "shape", "cut", "ending", "lead", "recover", "repeat"]
COLUMNS = ["product", "state", *KEY, "evidence", "verdict", "told", "outcome", "bytes_written"]


def packed(trials: pd.DataFrame) -> str:
    """A row has its cells, its sections of evidence, and last the number of its reply in `replies`."""
    strings: dict[str, int] = {}
    replies: list[list[int]] = []

    def indexes(texts: Iterable[str]) -> list[int]:
        return [strings.setdefault(text, len(strings)) for text in texts]

    @cache
    def number_of(first: evidence.FirstReply | None) -> int:
        replies.append(indexes(map(evidence.frame_text, first.rebuilt().frames if first else ())))
        return len(replies) - 1

    rows, titles = [], list[str]()
    cells = trials[COLUMNS].astype("string").fillna("").to_numpy().tolist()
    for row, record in zip(cells, trials["record"], strict=True):
        sections = evidence.evidence(record, last_frames=3)
        titles = titles or list(sections)
        rows.append([*indexes([*row, *sections.values()]), number_of(evidence.first_reply(record))])
    data = {"columns": COLUMNS, "key": KEY, "titles": titles, "strings": list(strings)}
    encoded = msgspec.json.encode(data | {"rows": rows, "replies": replies})
    return base64.b64encode(gzip.compress(encoded, 6, mtime=0)).decode()
