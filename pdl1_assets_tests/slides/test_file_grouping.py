"""The command line and the inbox must find the same slides."""

import hashlib

from pdl1_assets.slides.files import find_slides, list_slide_files
from pdl1_assets.slides.inbox_listing import list_inbox_entries
from pdl1_assets_tests.mirax import write_mrxs
from pdl1_assets_tests.scanner_layouts import downsample_image, paint_field, write_dicom, write_ome_zarr

RGB = paint_field(0, (256, 256))


def write_vsi_stub(path):
    path.write_bytes(b"II*\0\0\0\0\0\x18\0IS")
    (stack := path.with_name(f"_{path.stem}_") / "stack1").mkdir(parents=True)
    (stack / "frame_t.ets").write_bytes(b"SIS\0")
    return path


def get_signatures(directory):
    return {entry.location: entry.signature for entry in list_inbox_entries(directory, "a", None, set())}


def hash_file(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_a_slide_of_many_files_is_found_once(tmp_path):
    write_mrxs(tmp_path / "c.mrxs", RGB, 1.0)
    expected = [write_vsi_stub(tmp_path / "a.vsi"), write_ome_zarr(tmp_path / "b", RGB), tmp_path / "c.mrxs"]
    assert find_slides([tmp_path]) == expected
    assert sorted(find_slides(tmp_path.iterdir())) == expected
    assert sorted(get_signatures(tmp_path)) == list(map(str, expected))


def test_a_change_to_any_chunk_changes_the_signature_and_the_hash(tmp_path):
    path = write_ome_zarr(tmp_path / "a.ome.zarr", RGB)
    signatures, content_hash = get_signatures(tmp_path), list_slide_files(path).compute_content_hash()
    first, second = path / "0" / "0.0.0", path / "0" / "0.0.1"
    data = first.read_bytes()
    second.replace(first)
    second.write_bytes(data)
    assert get_signatures(tmp_path) != signatures
    assert list_slide_files(path).compute_content_hash() != content_hash


def test_dicom_files_named_by_uid_are_one_slide(tmp_path):
    write_dicom(tmp_path / "1.2.840.17", downsample_image(RGB, 2), 1)
    main = write_dicom(tmp_path / "1.2.840.18", RGB, 0.5)
    assert find_slides([tmp_path]) == [main]
    assert {entry.kind for entry in list_inbox_entries(tmp_path, "a", None, set())} == {"dicom"}
    assert list_slide_files(tmp_path / "1.2.840.17").compute_content_hash() == hash_file(main)


def test_content_hashes_are_those_of_version_0_1(tmp_path):
    vsi = write_vsi_stub(tmp_path / "a.vsi")
    assert list_slide_files(vsi).compute_content_hash() == hash_file(vsi)
    series = [
        write_dicom(tmp_path / "a.dcm", RGB, 0.5),
        write_dicom(tmp_path / "b", downsample_image(RGB, 2), 1),
    ]
    expected = hashlib.sha256("".join(sorted(map(hash_file, series))).encode()).hexdigest()
    assert list_slide_files(series[1]).compute_content_hash() == expected
