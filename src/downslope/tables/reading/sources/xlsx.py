"""What an .xlsx archive declares beside its values, which the library that reads the values leaves out."""

import re
import zipfile
from collections import defaultdict
from typing import Literal
from xml.etree.ElementTree import Element, fromstring

import numpy as np
import polars as pl

from downslope.arrays import Array
from downslope.errors import InputError
from downslope.tables.files.limits import MAX_SHEET, MAX_WORKBOOK
from downslope.text import listing

FormatKind = Literal["percent", "clock"]
RowsByColumn = dict[int, Array]
_BUILT_IN_FORMATS = {"9": "0%", "10": "0%"} | dict.fromkeys(["18", "19", "20", "21", "45", "46", "47"], "h:mm")
_TAG = r"<(?:\w+:)?"


def check_archive(archive: zipfile.ZipFile, name: str) -> None:
    """A sheet is loaded as one rectangle, so a single cell in a far corner can ask for any amount of memory."""
    if not {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
        raise InputError(f"{name} is a zip archive of {listing(archive.namelist())}. Unpack it first.")
    if sum(member.file_size for member in archive.filelist) > MAX_WORKBOOK:
        raise InputError(f"{name} unpacks to more than the limit of {MAX_WORKBOOK:,} bytes. Save it as CSV.")
    for member in archive.namelist():
        if re.fullmatch(r"xl/worksheets/[^/]+\.xml", member):
            xml = pl.Series([archive.read(member).decode(errors="replace")])
            cells = xml.str.extract_all(r'<c r="[A-Z]{1,3}\d{1,9}"[^>/]*>').item()
            width = max(map(_column_number, cells.str.extract("([A-Z]+)").unique()), default=0)
            height = cells.str.extract(r"(\d+)").cast(int).max() or 0
            if width * height > MAX_SHEET:
                raise InputError(
                    f"A sheet of {name} has values as far out as row {height:,} and column {width:,}, past the "
                    f"limit of {MAX_SHEET:,} cells. Clear the cells outside the table, or save it as CSV."
                )


class SheetFormats:
    """Rows and columns are counted from 0. Any other kind of workbook has no archive, and declares nothing."""

    def __init__(self, archive: zipfile.ZipFile | None, sheet: str) -> None:
        self._archive = archive
        self._xml = pl.Series([self._read(self._member_of(sheet)).decode(errors="replace")])
        settings = self._find("xl/workbook.xml", "{*}calcPr")
        self._asks_to_calculate = any(each.get("fullCalcOnLoad") in ("1", "true") for each in settings)
        self._formatted = self._formatted_cells()
        self.merged = self._merged_ranges()

    def mask(self, kind: FormatKind, column: int, n_rows: int) -> pl.Series:
        rows = self._formatted.get(kind, {}).get(column, np.arange(0))
        mask = np.zeros(n_rows, bool)
        mask[rows[rows < n_rows]] = True
        return pl.Series(mask)

    def uncalculated(self) -> RowsByColumn:
        """Formulas with no result. Some programs store 0 for every one, and ask for a calculation on opening."""
        if not self._xml.str.contains("[<:]f[ >]").item():
            return {}
        formula = rf"{_TAG}c [^>]*>{_TAG}f(?:[^>]*/>|[^>]*>[^<]*<[^>]*>)(?:{_TAG}v>[^<]*)?"
        if without_result := self._cells_matching(formula, unless=r'v>[^<]+$| t="str".*v>$'):
            return without_result
        if self._asks_to_calculate and not self._cells_matching(formula, unless="v>0$"):
            return self._cells_matching(formula)
        return {}

    def _read(self, member: str) -> bytes:
        return self._archive.read(member) if self._archive and member in self._archive.namelist() else b""

    def _find(self, member: str, path: str) -> list[Element]:
        xml = self._read(member)
        return fromstring(xml).findall(path) if xml else []

    def _member_of(self, sheet: str) -> str:
        entries = [each for each in self._find("xl/workbook.xml", ".//{*}sheet") if each.get("name") == sheet]
        for link in self._find("xl/_rels/workbook.xml.rels", "*"):
            if entries and link.get("Id") in entries[0].attrib.values():
                return "xl/" + link.get("Target", "").removeprefix("/xl/")
        return ""

    def _formatted_cells(self) -> dict[FormatKind, RowsByColumn]:
        own = {each.get("numFmtId"): each.get("formatCode", "") for each in self._find("xl/styles.xml", "{*}numFmts/*")}
        styles = [each.get("numFmtId", "") for each in self._find("xl/styles.xml", "{*}cellXfs/*")]
        kinds = [_kind_of_format(own.get(style) or _BUILT_IN_FORMATS.get(style, "")) for style in styles]
        formatted = {}
        for kind in filter(None, set(kinds)):
            numbers = "|".join(str(number) for number, each in enumerate(kinds) if each == kind)
            formatted[kind] = self._cells_matching(rf'{_TAG}c (?:[^>]* )?s="(?:{numbers})"[^>]*>')
        return formatted

    def _merged_ranges(self) -> dict[int, list[tuple[int, int]]]:
        """By column, the first and the last row of each."""
        merged = defaultdict(list)
        for tag in self._xml.str.extract_all("mergeCell [^>]*>").item():
            if found := re.search(r'"([A-Z]+)(\d+):[A-Z]+(\d+)"', tag):
                merged[_column_number(found[1]) - 1].append((int(found[2]) - 1, int(found[3]) - 1))
        return merged

    def _cells_matching(self, pattern: str, unless: str | None = None) -> RowsByColumn:
        cells = self._xml.str.extract_all(pattern).item()
        if unless:
            cells = cells.filter(~cells.str.contains(unless))
        places = cells.str.extract_groups(r' r="(?<column>[A-Z]+)(?<row>\d{1,9})"').struct.unnest().drop_nulls()
        rows = places.group_by("column").agg(pl.col("row").cast(int) - 1)
        return {_column_number(letters) - 1: np.array(numbers) for letters, numbers in rows.iter_rows()}


def _column_number(letters: str) -> int:
    """1 for A, and 27 for AA."""
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _kind_of_format(code: str) -> FormatKind | None:
    code = re.sub(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^]]*\]|am/pm', "", code.lower())  # text, colours and locales
    if "%" in code:
        return "percent"
    return "clock" if re.search("[hs]", code) and not re.search("[dy]", code) else None
