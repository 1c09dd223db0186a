"""What an .xlsx sheet declares beside its values, which the library that reads the values leaves out."""

import re
import zipfile
from collections import defaultdict
from xml.etree.ElementTree import Element, fromstring

import numpy as np
import polars as pl

from downslope.arrays import Array

BUILT_IN = {"9": "0%", "10": "0%"} | dict.fromkeys(["18", "19", "20", "21", "45", "46", "47"], "h:mm")
TAG = r"<(?:\w+:)?"


def column_number(letters: str) -> int:
    """1 for A, and 27 for AA."""
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _kind(code: str) -> str | None:
    code = re.sub(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^]]*\]|am/pm', "", code.lower())  # text, colours and locales
    return "percent" if "%" in code else "clock" if re.search("[hs]", code) and not re.search("[dy]", code) else None


class SheetFormats:
    """Rows and columns are counted from 0. Any other kind of workbook declares nothing."""

    def __init__(self, archive: zipfile.ZipFile | None, sheet: str) -> None:
        members = archive.namelist() if archive else []

        def find(member: str, path: str) -> list[Element]:
            return fromstring(archive.read(member)).findall(path) if archive and member in members else []

        ids = [each.attrib.values() for each in find("xl/workbook.xml", ".//{*}sheet") if each.get("name") == sheet]
        links = [link for link in find("xl/_rels/workbook.xml.rels", "*") if ids and link.get("Id") in ids[0]]
        member = "xl/" + links[0].get("Target", "").removeprefix("/xl/") if links else ""
        self.xml = pl.Series([archive.read(member).decode(errors="replace") if archive and member in members else ""])
        self.is_stale = any(
            each.get("fullCalcOnLoad") in ("1", "true") for each in find("xl/workbook.xml", "{*}calcPr")
        )

        own = {each.get("numFmtId"): each.get("formatCode", "") for each in find("xl/styles.xml", "{*}numFmts/*")}
        styles = [each.get("numFmtId", "") for each in find("xl/styles.xml", "{*}cellXfs/*")]
        kinds = [_kind(own.get(style) or BUILT_IN.get(style, "")) for style in styles]
        self.styled = {}
        for kind in filter(None, set(kinds)):
            numbers = "|".join(str(number) for number, each in enumerate(kinds) if each == kind)
            self.styled[kind] = self._places(rf'{TAG}c (?:[^>]* )?s="(?:{numbers})"[^>]*>')

        self.merged: dict[int, list[tuple[int, int]]] = defaultdict(list)  # the first and last row of each range
        for tag in self.xml.str.extract_all("mergeCell [^>]*>").item():
            if found := re.search(r'"([A-Z]+)(\d+):[A-Z]+(\d+)"', tag):
                self.merged[column_number(found[1]) - 1].append((int(found[2]) - 1, int(found[3]) - 1))

    def _places(self, pattern: str, unless: str | None = None) -> dict[int, Array]:
        """By column, the rows of the cells that match."""
        cells = self.xml.str.extract_all(pattern).item()
        cells = cells.filter(~cells.str.contains(unless)) if unless else cells
        places = cells.str.extract_groups(r' r="(?<column>[A-Z]+)(?<row>\d{1,9})"').struct.unnest().drop_nulls()
        rows = places.group_by("column").agg(pl.col("row").cast(int) - 1)
        return {column_number(letters) - 1: np.array(numbers) for letters, numbers in rows.iter_rows()}

    def mask(self, kind: str, column: int, n_rows: int) -> pl.Series:
        mask, rows = np.zeros(n_rows, bool), self.styled.get(kind, {}).get(column, np.arange(0))
        mask[rows[rows < n_rows]] = True
        return pl.Series(mask)

    def uncalculated(self) -> dict[int, Array]:
        """Formulas with no result. Some programs store 0 for every one, and ask for a calculation on opening."""
        if not self.xml.str.contains("[<:]f[ >]").item():
            return {}
        formula = rf"{TAG}c [^>]*>{TAG}f(?:[^>]*/>|[^>]*>[^<]*<[^>]*>)(?:{TAG}v>[^<]*)?"
        places = self._places(formula, unless=r'v>[^<]+$| t="str".*v>$')
        return places or ({} if not self.is_stale or self._places(formula, unless="v>0$") else self._places(formula))
