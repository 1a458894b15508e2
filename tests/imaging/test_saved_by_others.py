"""Images and masks as other programs save them."""

import json

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from locum.imaging.formats import read_scan
from locum.support.errors import UserError
from tests.making import blob, drawn, paired_site, surveyed, write


@pytest.mark.parametrize("suffix", [".png", ".tif", ".ppm"])
def test_deep_colour_keeps_all_its_bits(tmp_path, suffix):
    colours = np.random.default_rng(0).integers(0, 4096, (6, 8, 3)).astype(np.uint16)
    path = tmp_path / f"a{suffix}"
    if suffix == ".ppm":
        path.write_bytes(b"P6 8 6 4095\n" + colours.astype(">u2").tobytes())
    else:
        sitk.WriteImage(sitk.GetImageFromArray(colours, isVector=True), path)
    assert np.array_equal(read_scan([path]).voxels[:, 0], np.moveaxis(colours, -1, 0))


def test_a_tiff_takes_nnunets_spacing(tmp_path):
    sitk.WriteImage(sitk.GetImageFromArray(blob(0)[0]), tmp_path / "c_0000.tif")
    (tmp_path / "c.json").write_text(json.dumps({"spacing": [5, 0.5, 0.25]}))
    assert read_scan([tmp_path / "c_0000.tif"]).grid.spacing == (5, 0.5, 0.25)


@pytest.mark.parametrize("kind", [nibabel.AnalyzeImage, nibabel.Nifti1Pair])
def test_pairs_are_read_and_their_voxels_watched(tmp_path, kind):
    def save(index, seed):
        for part, array in zip(("images", "labels"), blob(seed), strict=True):
            (tmp_path / "a" / part).mkdir(parents=True, exist_ok=True)
            nibabel.save(kind(array.T, np.diag([1, 2, 3, 1])), tmp_path / f"a/{part}/c{index}.img")

    for index in range(4):
        save(index, index)
    scan = read_scan([tmp_path / "a/images/c0.hdr"])
    assert np.array_equal(scan.voxels[0], blob(0)[0]) and scan.grid.spacing == (3, 2, 1)
    before = surveyed(tmp_path / "a").digest
    (tmp_path / "a/images/c0.img").write_bytes(blob(9)[0].tobytes())
    assert surveyed(tmp_path / "a").digest != before


def test_pgm_files_and_a_manifest_saved_as_text(tmp_path):
    for index in range(4):
        for part, array in zip("ab", blob(index, (20, 24)), strict=True):
            Image.fromarray(array).save(tmp_path / f"{part}{index}.pgm")
    rows = "".join(f"a{index}.pgm\tb{index}.pgm\tnone\n" for index in range(4))
    (tmp_path / "cases.txt").write_text(f"image\tmask\tRemark\n{rows}")
    inventory = surveyed(tmp_path / "cases.txt")
    assert (len(inventory.items), inventory.layout.unused) == (4, ("Remark",))


def test_a_mask_that_is_scaled_and_cropped(tmp_path):
    image, mask = blob(0, values=[1, 2])
    scan = read_scan([write(tmp_path / "a.nii", image)])
    part = mask[1:, 1:, 1:] * np.float32(0.98)
    found = drawn(scan, write(tmp_path / "m.nii", part, origin=(1, 1, 1)))
    assert np.array_equal(found[1] + 2 * found[2], mask)


@pytest.mark.parametrize("smoothing", [Image.BILINEAR, Image.LANCZOS])
def test_smoothed_masks_are_refused_until_they_are_cut(tmp_path, smoothing):
    paired_site(tmp_path / "a", suffix=".png", shape=(64, 72), values=[255])
    for path in (tmp_path / "a/labels").iterdir():
        Image.open(path).resize((32, 36), Image.NEAREST).resize((72, 64), smoothing).save(path)
    with pytest.raises(UserError, match=r"has smoothed edges.*'threshold: 128'"):
        surveyed(tmp_path / "a")
    sizes = [
        item.findings[0].measured.voxels for item in surveyed(tmp_path / "a", threshold=128).items
    ]
    assert sizes == [{1: pytest.approx(21 * 24, rel=0.15)}] * 5


@pytest.mark.parametrize("highest", [2, 255, 4095, 65535])
@pytest.mark.parametrize("kind", ["P2", "P3", "P5", "P6"])
def test_pgm_and_ppm_values_are_not_stretched(tmp_path, kind, highest):
    is_grey = kind in ("P2", "P5")
    values = np.random.default_rng(0).integers(0, 3, (6, 8, 1 if is_grey else 3))
    text = " ".join(map(str, values.flat)).encode() + b" # The end\n"
    binary = values.astype(">u2" if highest > 255 else "u1").tobytes()
    path = tmp_path / ("a.pgm" if is_grey else "a.ppm")
    path.write_bytes(f"{kind} 8 6 {highest}\n".encode() + (text if kind < "P5" else binary))
    scan = read_scan([path], as_mask=is_grey)
    assert np.array_equal(scan.voxels[:, 0], np.moveaxis(values, -1, 0))


def test_a_deep_colour_mask_never_loses_a_colour(tmp_path):
    def saved(red):
        colours = np.zeros((6, 8, 3), np.uint16)
        colours[2:4, :, 0] = red
        sitk.WriteImage(sitk.GetImageFromArray(colours, isVector=True), tmp_path / "a.png")
        return [tmp_path / "a.png"]

    assert read_scan(saved(65535), as_mask=True).voxels.max() == 0xFF0000
    with pytest.raises(UserError, match="is a 16-bit colour mask"):
        read_scan(saved(1), as_mask=True)


def test_a_hyperstack_is_not_taken_for_slices(tmp_path):
    def saved(*lines):
        first, *rest = [Image.new("L", (8, 8))] * 6
        description = "\n".join(["ImageJ=1.53", "images=6", *lines])
        first.save(tmp_path / "a.tif", save_all=True, append_images=rest, description=description)
        return [tmp_path / "a.tif"]

    for lines in (["slices=6"], ["channels=6", "mode=grayscale"]):
        assert read_scan(saved(*lines)).grid.shape == (6, 8, 8)
    for lines in (["channels=2", "slices=3"], ["channels=6", "mode=composite"]):
        with pytest.raises(UserError, match="is an ImageJ hyperstack"):
            read_scan(saved(*lines))


def test_an_analyze_pair_lies_where_spm_says(tmp_path):
    affine = nibabel.affines.from_matvec(np.diag([2.0, 3, 4]), [-5, 6, 7])
    nibabel.save(nibabel.Spm2AnalyzeImage(blob(0)[0].T, affine), tmp_path / "a.hdr")
    nibabel.save(nibabel.Nifti1Image(blob(0)[0].T, affine), tmp_path / "b.nii")
    pair, single = (read_scan([tmp_path / name]) for name in ("a.hdr", "b.nii"))
    assert np.allclose(pair.grid.affine, single.grid.affine)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "L", "1"])
def test_white_is_told_from_blue_where_masks_are_read_as_colours(tmp_path, mode):
    Image.new("RGB", (8, 8), "white").convert(mode).save(tmp_path / "white.png")
    Image.new("RGB", (8, 8), "blue").save(tmp_path / "blue.png")
    assert read_scan([tmp_path / "white.png"], as_mask=True).voxels.max() == 255
    for name, code in (("white.png", 0xFFFFFF), ("blue.png", 0x0000FF)):
        assert read_scan([tmp_path / name], as_mask=True, as_colours=True).voxels.max() == code
