"""A file's format, told from its first bytes."""

import re
from typing import NamedTuple

from downslope.errors import InputError

SIGNATURE_BYTES = 1000


class ForeignFormat(NamedTuple):
    signature: bytes  # a pattern
    name: str
    way_in: str


def _through(reader: str) -> str:
    return f"Export it as CSV or Parquet, or in Python give the data frame from {reader}."


_UNPACK = "Unpack it first: of compressed files, only gzip is read."
_FOREIGN_FORMATS = [
    ForeignFormat(rb"\$FL[23]", "an SPSS file (.sav)", _through("pandas.read_spss")),
    ForeignFormat(rb".{0,200}SPSS PORT FILE", "an SPSS portable file (.por)", _through("pyreadstat.read_por")),
    ForeignFormat(rb"<stata_dta>|[f-s][\x01\x02]\x01", "a Stata file (.dta)", _through("pandas.read_stata")),
    ForeignFormat(rb"\x00{12}\xc2\xea\x81\x60", "a SAS file (.sas7bdat)", _through("pandas.read_sas")),
    ForeignFormat(rb"HEADER RECORD\*{7}LIB", "a SAS transport file (.xpt)", _through("pandas.read_sas")),
    ForeignFormat(rb"RD[AX][23]\n|X\n\x00\x00\x00", "an R file (.rds or .RData)", _through("pyreadr.read_r")),
    ForeignFormat(rb"MATLAB \d\.\d MAT-file", "a MATLAB file (.mat)", "Export it as CSV or Parquet."),
    ForeignFormat(rb"ARROW1\x00|\xff{4}", "an Arrow or Feather file", _through("polars.read_ipc")),
    ForeignFormat(rb"SQLite format 3\x00", "an SQLite database", _through("pandas.read_sql")),
    ForeignFormat(rb"\x89HDF\r\n", "an HDF5 file", _through("pandas.read_hdf")),
    ForeignFormat(rb"(?i)\s*<(?:!doctype html|html|table)[\s>]", "an HTML page", _through("pandas.read_html")),
    ForeignFormat(rb"BZh[1-9]1AY&SY", "compressed with bzip2", _UNPACK),
    ForeignFormat(rb"\xfd7zXZ\x00", "compressed with xz", _UNPACK),
    ForeignFormat(rb"\x28\xb5\x2f\xfd", "compressed with Zstandard", _UNPACK),
]


def is_parquet(start: bytes) -> bool:
    return re.match(rb"PAR1[^\w,;|\t]", start) is not None  # PAR1 may be a column's name too


def is_workbook(start: bytes) -> bool:
    return start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def is_gzip(start: bytes) -> bool:
    return start.startswith(b"\x1f\x8b")


def is_json(text: bytes) -> bool:
    return re.match(rb'\s*(?:(?:#|//|```).*\n)*\[?\s*\{\s*"', text[:SIGNATURE_BYTES]) is not None


def refuse_foreign_format(start: bytes, name: str) -> None:
    for foreign in _FOREIGN_FORMATS:
        if re.match(foreign.signature, start):
            raise InputError(f"{name} is {foreign.name}, which downslope doesn't read. {foreign.way_in}")
