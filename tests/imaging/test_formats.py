import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Polygon
from PIL import Image

from locum.imaging.formats import read_scan, write_mask
from locum.imaging.formats.rtstruct import fill_polygon
from locum.support.errors import UserError
from tests.making import blob, drawn, outline, read, write, write_rtstruct, write_series


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "P"])
def test_a_grey_picture_reads_the_same_in_every_mode(tmp_path, mode):
    image, mask = blob(0, (20, 24), values=[255])
    for name, array in (("image", image), ("mask", mask)):
        Image.fromarray(array).convert(mode).save(tmp_path / f"{name}.png", dpi=(300, 300))
        scan = read_scan([tmp_path / f"{name}.png"], as_mask=name == "mask")
        assert np.array_equal(scan.voxels, array[None, None])
        assert scan.grid.spacing == (1, 1, 1)


def test_coloured_masks_give_palette_indices_or_colours(tmp_path):
    _, mask = blob(0, (20, 24), values=[1, 2])
    picture = Image.fromarray(mask)
    picture.putpalette([0, 0, 0, 255, 0, 0, 0, 128, 0])
    picture.save(tmp_path / "palette.png")
    picture.convert("RGB").save(tmp_path / "colours.png")
    palette, colours = (
        read_scan([tmp_path / name], as_mask=True).voxels[0, 0]
        for name in ("palette.png", "colours.png")
    )
    assert np.array_equal(palette, mask)
    assert np.array_equal(colours, np.array([0, 0xFF0000, 0x008000])[mask])


def test_a_tiff_stack_and_a_turned_jpeg(tmp_path):
    image, _ = blob(0)
    sitk.WriteImage(sitk.GetImageFromArray(image.astype(np.uint16) * 200), tmp_path / "a.tif")
    assert np.array_equal(read_scan([tmp_path / "a.tif"]).voxels[0], image.astype(int) * 200)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(image[0]).save(tmp_path / "a.JPG", exif=exif)
    assert read_scan([tmp_path / "a.JPG"]).grid.shape == (1, 24, 20)


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_nifti_with_scaling_another_byte_order_and_metres(tmp_path, kind):
    values = np.random.default_rng(0).uniform(-900, 900, (5, 6, 7))
    image = kind(values, np.diag([0.002, 0.002, 0.003, 1]), kind.header_class(endianness=">"))
    image.set_data_dtype(np.int16)
    image.header.set_xyzt_units("meter")
    nibabel.save(image, tmp_path / "a.nii.gz")
    scan = read_scan([tmp_path / "a.nii.gz"])
    assert np.allclose(scan.voxels[0], values.T, atol=0.05)
    assert scan.grid.spacing == (3, 2, 2)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nii", ".nrrd", ".mha"])
@pytest.mark.parametrize("shape", [(6, 8), (4, 6, 8), (3, 4, 6, 8)])
def test_a_mask_is_written_on_its_images_exact_grid(tmp_path, suffix, shape):
    axes = len(shape)
    direction = np.eye(axes)
    direction[:2, :2] = [[0.6, -0.8], [0.8, 0.6]]
    values = np.random.default_rng(0).integers(0, 3, shape).astype(np.uint8)
    geometry = {"spacing": [0.7, 1.3, 2.9, 1][:axes], "origin": [-3.1, 7, 11.5, 0][:axes]}
    source = write(tmp_path / f"image{suffix}", values, direction=direction, **geometry)
    scan = read_scan([source])
    write_mask(tmp_path / f"mask{suffix}", scan.voxels, scan.grid, like=source)
    image, mask = sitk.ReadImage(source), sitk.ReadImage(tmp_path / f"mask{suffix}")
    assert mask.IsSameImageGeometryAs(image, 1e-9, 1e-9)
    assert np.array_equal(sitk.GetArrayFromImage(mask), values)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nii", ".nrrd", ".mha", ".png"])
def test_a_truncated_file_is_refused(tmp_path, suffix):
    path = write(tmp_path / f"a{suffix}", blob(0, (40, 40))[0])
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(UserError, match=f"a{suffix}: cannot be read"):
        read_scan([path])


def test_an_oversized_image_is_refused_from_its_header(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((30000, 30000, 30000))
    (tmp_path / "a.nii").write_bytes(header.binaryblock)
    (tmp_path / "a.nrrd").write_text(
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 30000 30000 30000\n"
        "endian: little\nencoding: raw\n\n"
    )
    for name in ("a.nii", "a.nrrd"):
        with pytest.raises(UserError, match=r"declares 30000x30000x30000.*over the limit"):
            read_scan([tmp_path / name])


def test_a_series_is_sorted_by_position_and_rescaled(tmp_path):
    image, _ = blob(0)
    files = write_series(
        tmp_path,
        image,
        spacing=(0.5, 0.7, 3),
        Modality="CT",
        RescaleSlope=2,
        RescaleIntercept=-1024,
    )
    scan = read_scan(sorted(files))
    assert np.array_equal(scan.voxels[0], image.astype(int) * 2 - 1024)
    assert (scan.grid.spacing, scan.modality) == ((3, 0.7, 0.5), "CT")


def test_a_missing_or_truncated_slice_is_refused(tmp_path):
    files = write_series(tmp_path, blob(0)[0])
    with pytest.raises(UserError, match=r"a slice is missing after the one at \[0.0, 0.0, 2.0\]"):
        read_scan(files[:3] + files[4:])
    files[2].write_bytes(files[2].read_bytes()[:-100])
    with pytest.raises(UserError, match=f"{files[2].name}: cannot be read"):
        read_scan(files)


@given(st.integers(0, 10_000), st.integers(3, 12))
def test_polygons_fill_as_in_matplotlib(seed, corners):
    polygon = np.random.default_rng(seed).uniform(-4, 24, (corners, 2)).round(3)
    centres = np.indices((18, 21)).reshape(2, -1).T
    expected = Polygon(polygon).contains_points(centres).reshape(18, 21)
    assert np.array_equal(fill_polygon(polygon, (18, 21)), expected)


def test_a_contour_within_another_is_a_hole(tmp_path):
    files = write_series(tmp_path / "ct", blob(0)[0])
    outer, inner = np.zeros((2, 8, 20, 24), bool)
    outer[2:5, 3:15, 4:20], inner[3, 6:9, 8:12] = True, True
    contours = {"wall": outline(outer) + outline(inner), "never drawn": []}
    found = drawn(read_scan(files), write_rtstruct(tmp_path / "rs.dcm", files, contours))
    assert list(found) == ["wall"]
    assert np.array_equal(found["wall"], outer & ~inner)


@pytest.fixture(scope="module")
def formats(real_data):
    return real_data / "formats"


def test_real_files_read_as_in_simpleitk(formats):
    files = [path for path in formats.glob("*/*") if path.suffix in (".gz", ".nrrd", ".mha")]
    assert len(files) > 15
    for path in files:
        scan, image = read_scan([path]), sitk.ReadImage(path)
        voxels = np.moveaxis(read(path), -1, 0) if "Overlapping" in path.name else read(path)
        assert np.array_equal(scan.voxels.ravel(), voxels.ravel()), path
        last = [size - 1 for size in image.GetSize()]
        corner = scan.grid.affine @ [*(size - 1 for size in scan.grid.shape), 1]
        expected = image.TransformIndexToPhysicalPoint(last)[:3]
        assert np.allclose(corner[: len(expected)], expected, atol=1e-2), path


@pytest.mark.parametrize(
    ("image", "mask", "count"),
    [
        ("mha/CT_2D_head_fixed.mha", "mha/CT_2D_head_fixed_mask.mha", 1),
        ("nrrd_breast/breast1_image.nrrd", "nrrd_breast/breast1_label.nrrd", 1),
        ("spinalcord_nifti/mt1.nii.gz", "spinalcord_nifti/mt1_seg.nii.gz", 1),
        ("spinalcord_nifti/t2.nii.gz", "spinalcord_nifti/t2_seg-manual.nii.gz", 1),
        ("spinalcord_nifti/t2s.nii.gz", "spinalcord_nifti/t2s_seg.nii.gz", 1),
        ("totalseg/example_ct_sm.nii.gz", "totalseg/example_seg.nii.gz", 41),
        ("totalseg/example_mr_sm.nii.gz", "totalseg/example_seg_mr.nii.gz", 23),
        ("slicer_nrrd/CTChest4.nrrd", "slicer_nrrd/Segmentation.seg.nrrd", 7),
    ],
)
def test_real_masks_lie_on_their_images(formats, image, mask, count):
    found = drawn(read_scan([formats / image]), formats / mask)
    assert len(found) == count
    assert np.array_equal(sum(found.values()).ravel(), read(formats / mask).ravel() > 0)


def test_real_slicer_layers_overlap(formats):
    folder = formats / "slicer_nrrd"
    image = read_scan([folder / "CTChest4.nrrd"])
    found = drawn(image, folder / "SegmentationOverlapping.seg.nrrd")
    assert np.median(image.voxels[0][found["right lung"]]) < -600
    assert (found.pop("overlapping sphere") & sum(found.values()).astype(bool)).any()


def test_real_dicom_seg_equals_its_nrrd(formats):
    folder = formats / "dicom_seg"
    image = read_scan(sorted(folder.glob("ct/*")))
    liver = drawn(image, folder / "liver.dcm")["Liver"]
    assert np.array_equal(liver, read(folder / "liver_seg.nrrd") == 1)
    assert np.array_equal(liver, drawn(image, folder / "liver_seg.nrrd")[1])
    overlapping = drawn(image, folder / "partial_overlaps.dcm")
    assert len(overlapping) == 5 and all(mask.any() for mask in overlapping.values())
    assert sum(overlapping.values()).max() > 1


def test_real_jpeg_2000_series_with_a_mask_in_another_orientation(formats):
    folder = formats / "totalseg"
    image = read_scan(sorted(folder.glob("ct_dicom/*")))
    liver = drawn(image, folder / "example_seg_dicom.nii.gz")[5]
    assert np.array_equal(liver, read(folder / "example_seg_dicom.nii.gz")[:, ::-1] == 5)
    assert np.percentile(image.voxels[0][liver], 5) > 0


def test_real_rtstructs(formats):
    folder = formats / "rtstruct"
    image = read_scan(sorted(folder.glob("ct_*")))
    square = drawn(image, folder / "rt.dcm")["ROI-1"][0]
    # A square of 24 mm, with a hole whose corners enclose 224.5 square millimetres.
    assert square.sum() * 0.488281**2 == pytest.approx(24 * 24 - 224.5, rel=0.03)
    with pytest.raises(UserError, match="on no slice of its image"):
        drawn(image, folder / "non_existent_reference_rt.dcm")
