"""The architecture page names only files and definitions that exist."""

import ast
import re

from pdl1_assets_tests.manual import ROOT

REFERENCE_PATTERN = re.compile(r"`([\w/]+(?:\.py|\.sql|/))(?:::([\w.]+))?`")


def list_definitions(scope, prefix=""):
    for node in scope.body:
        match node:
            case ast.FunctionDef(name=name) | ast.Assign(targets=[ast.Name(id=name)]):
                yield prefix + name
            case ast.AnnAssign(target=ast.Name(id=name)):
                yield prefix + name
            case ast.ClassDef(name=name):
                yield from (name, *list_definitions(node, f"{name}."))


def test_every_named_path_and_definition_exists():
    page = (ROOT / "docs" / "architecture.md").read_text()
    references = REFERENCE_PATTERN.findall(page)
    assert sum(bool(name) for _, name in references) == page.count("::") - page.count("`::`") > 0
    for relative_path, name in references:
        is_from_root = relative_path.startswith(("sql/", "pdl1_assets"))
        path = ROOT / relative_path if is_from_root else ROOT / "pdl1_assets" / relative_path
        assert path.exists(), relative_path
        if name and path.suffix == ".sql":
            assert name in re.findall(r"CREATE OR REPLACE VIEW \w+\.(\w+)", path.read_text()), relative_path
        elif name:
            assert name in list_definitions(ast.parse(path.read_text())), relative_path
