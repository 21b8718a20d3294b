"""Finds the formulas of a workbook that have no stored value. Programs write them so, and no reader computes them."""

import re
import zipfile
from collections import defaultdict
from xml.etree import ElementTree

# Its column, its row, its attributes, and its stored value.
FORMULA_CELL = re.compile(rb'<c r="([A-Z]+)([0-9]+)"([^>]*)>\s*<f(?:\s[^>]*)?(?:/>|>[^<]*</f>)\s*(?:<v>([^<]*)</v>)?')
RELATIONSHIP_ID = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"


def uncomputed_formulas(archive: zipfile.ZipFile, sheet: str, first_row: int) -> dict[int, str]:
    """Return, by column index, the address of the first such formula from `first_row` on. Rows count from 1."""
    workbook = archive.read("xl/workbook.xml")
    cells: dict[str, list[tuple[str, bytes | None]]] = defaultdict(list)
    for found in FORMULA_CELL.finditer(archive.read(_sheet_file(archive, workbook, sheet))):
        # A formula may well give an empty text.
        is_text = b't="str"' in found[3]
        if int(found[2]) >= first_row:
            cells[found[1].decode()].append((found[2].decode(), b"text" if is_text else found[4]))

    uncomputed = {}
    for letters, own in cells.items():
        # XlsxWriter stores 0 for every formula, and asks the spreadsheet to compute them on opening.
        are_placeholders = b'fullCalcOnLoad="1"' in workbook and all(value == b"0" for _, value in own)
        rows = [row for row, value in own if are_placeholders or not value]
        if rows:
            uncomputed[_column_index(letters)] = f"{letters}{rows[0]}"
    return uncomputed


def _sheet_file(archive: zipfile.ZipFile, workbook: bytes, sheet: str) -> str:
    sheets = ElementTree.fromstring(workbook).iterfind(".//{*}sheet")
    wanted = next(each.get(RELATIONSHIP_ID) for each in sheets if each.get("name") == sheet)
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(each.attrib["Target"] for each in links if each.get("Id") == wanted)
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _column_index(letters: str) -> int:
    """A is 0, and AA is 26."""
    number = 0
    for letter in letters:
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1
