"""What pandas records beside a table that it saves as Parquet or hands to Arrow."""

import json
import re
from typing import NamedTuple

from downslope.tables.reading.names import name_key

# What pandas and Dask call an index that has no name. The first outlives the metadata, in any library's frame.
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


class PandasMetadata(NamedTuple):
    index_columns: list[str]
    categories: list[str]
    ordered_categories: list[str]


def read_pandas_metadata(text: str | bytes | None) -> PandasMetadata:
    metadata = json.loads(text or "{}")
    categories = [column for column in metadata.get("columns", []) if column["pandas_type"] == "categorical"]
    return PandasMetadata(
        [name for name in metadata.get("index_columns", []) if isinstance(name, str)],  # a plain range has no column
        [column["field_name"] for column in categories],
        [column["field_name"] for column in categories if column["metadata"]["ordered"]],
    )


def without_unnamed_index(names: list[str], wanted: list[str]) -> list[str]:
    """It stays only for a user, or a saved model, that asks for it."""
    unnamed = [name for name in names if _UNNAMED_INDEX.fullmatch(name)]
    if not unnamed:
        return names
    keys = set(map(name_key, wanted))
    return [name for name in names if name not in unnamed or name_key(name) in keys]
