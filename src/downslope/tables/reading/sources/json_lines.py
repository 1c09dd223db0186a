"""JSON Lines, as cells of text."""

import json
from collections.abc import Iterator

import numpy as np
import polars as pl

from downslope.errors import InputError
from downslope.tables.reading.chunks import Chunk
from downslope.tables.reading.names import check_width
from downslope.tables.reading.origin import Origin
from downslope.tables.reading.sources.frames import chunks_of


def read_json_lines(blocks: Iterator[bytes], origin: Origin) -> Chunk:
    """Any line may bring a new key, so the whole file is read before its columns are known."""
    frames = []
    lines = []
    line = 0
    for block in blocks:
        rows = []
        for text in block.split(b"\n")[:-1]:
            line += 1
            if text.strip() and line not in origin.skip:
                rows.append(_row(text, origin, line))
                lines.append(line)
        keys = dict.fromkeys(key for row in rows for key in row)
        check_width(len(keys), origin)
        frames.append(pl.DataFrame([pl.Series(key, [row.get(key) for row in rows], pl.String) for key in keys]))
    (chunk,) = chunks_of([[(cells.name, cells) for cells in pl.concat(frames, how="diagonal")]], origin)
    return Chunk(chunk.columns, np.array(lines, int), origin)


def _row(text: bytes, origin: Origin, line: int) -> dict[str, str | None]:
    try:
        row = json.loads(text, parse_float=str, parse_int=str, parse_constant=str)
        if isinstance(row, dict):
            return {key: cell if isinstance(cell, str | None) else json.dumps(cell) for key, cell in row.items()}
    except (ValueError, RecursionError):
        pass
    message = f"JSON Lines has an object on each line, but in {origin.title}, line {line} is not a whole JSON object."
    if text.lstrip().startswith(b"["):
        message += " This is a JSON array: save the table as JSON Lines or as CSV."
    raise InputError(message)
