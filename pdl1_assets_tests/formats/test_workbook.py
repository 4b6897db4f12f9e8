import re
import zipfile

import pytest

from pdl1_assets.formats.spreadsheet import read_sheets


def replace_xml(path, replacements):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    for pattern, replacement in replacements.items():
        assert any(re.search(pattern, text) for text in members.values())
        members = {name: re.sub(pattern, replacement, text) for name, text in members.items()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)


@pytest.mark.parametrize(
    ("calculation", "cell_type", "result", "expected"),
    [
        ("", "n", "0", "0"),
        ("", "n", "", "=1-1"),
        ("", "str", "", ""),
        ("", "e", "#REF!", "#REF!"),
        ('fullCalcOnLoad="1"', "n", "0", "=1-1"),
        ('fullCalcOnLoad="1"', "n", "7", "7"),
        ('calcMode="manual" calcOnSave="0"', "n", "7", "=1-1"),
    ],
)
def test_a_formula_result_is_read_only_if_it_was_calculated(
    write_xlsx, calculation, cell_type, result, expected
):
    path = write_xlsx(scores=[["s", "=1-1"]])
    cell = f'<c r="B1" t="{cell_type}"><f>1-1</f><v>{result}</v></c>'
    replace_xml(path, {"<calcPr.*?>": f"<calcPr {calculation}/>", '<c r="B1".*?</c>': cell})
    assert read_sheets(path)[0].rows[0][1] == expected


def test_formatted_and_merged_empty_cells_do_not_count_towards_the_size(write_xlsx):
    path = write_xlsx(scores=[["slide", "a"], ["s", 5]])
    suffix = '<row r="1048576"><c r="XFD1048576" s="0"/></row></sheetData>'
    replace_xml(path, {"</sheetData>": f'{suffix}<mergeCells><mergeCell ref="D1:Z1048576"/></mergeCells>'})
    assert [row.cells for row in read_sheets(path)[0].rows] == [["slide", "a"], ["s", "5"]]
