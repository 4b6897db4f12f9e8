import pytest

from pdl1_assets.assays.loader import load_assay
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.formats.experiment_file import read_experiment

NESTED = {
    "arrays": "x = " + "[" * 5000 + "]" * 5000,
    "inline tables": "x = " + "{a = " * 5000 + "1" + "}" * 5000,
    "dotted key": "extends" + ".a" * 1500 + " = 1",
}


@pytest.mark.parametrize("text", NESTED.values(), ids=NESTED)
def test_deeply_nested_toml_is_refused_with_its_file_name(deployment, text):
    deployment.write_assay("deep", text)
    with pytest.raises(UsageError, match=r"assay file .*deep\.toml nests"):
        load_assay("deep")
    with pytest.raises(UsageError, match=r"experiment file .*deep\.toml nests"):
        read_experiment(deployment.home / "assays" / "deep.toml")
