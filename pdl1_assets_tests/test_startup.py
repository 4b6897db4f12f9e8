import sys

from pdl1_assets.startup import defer_imports


def test_a_deferred_module_is_imported_on_first_use(tmp_path, monkeypatch):
    (tmp_path / "deferred_example.py").write_text("VALUE = 7")
    monkeypatch.syspath_prepend(tmp_path)
    with defer_imports(["deferred_example"]):
        import deferred_example
    assert "deferred_example" not in sys.modules
    assert deferred_example.VALUE == 7
    assert sys.modules.pop("deferred_example") is not deferred_example
