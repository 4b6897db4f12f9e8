import numpy as np
import pytest
from PIL import Image

from pdl1_assets.domain.errors import InputError
from pdl1_assets.formats.nucleus_sets import read_labelled_fields


def test_labels_above_255_are_kept(tmp_path):
    Image.new("RGB", (4, 3), (1, 2, 3)).save(tmp_path / "a.png")
    Image.fromarray(np.full((3, 4), 700, np.uint16)).save(tmp_path / "a.labels.png")
    (field,) = read_labelled_fields(tmp_path)
    assert (field.name, field.rgb[0, 0].tolist(), field.labels[2, 3]) == ("a", [1, 2, 3], 700)


def test_missing_or_wrong_size_labels_are_reported(tmp_path):
    Image.new("RGB", (4, 3)).save(tmp_path / "a.png")
    with pytest.raises(InputError, match=r"a\.labels\.png cannot be read"):
        read_labelled_fields(tmp_path)
    Image.new("L", (3, 3)).save(tmp_path / "a.labels.png")
    with pytest.raises(InputError, match="differ in size"):
        read_labelled_fields(tmp_path)
