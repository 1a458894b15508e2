"""DICOM as hospitals export it. A frame's value is 100 plus its true height."""

import highdicom
import numpy as np
import pydicom
import pytest
from pydicom import uid

from locum.audit.facts import Channels
from locum.imaging.formats import read_scan
from locum.imaging.formats.dicom_seg import COPIED_TAGS, STRUCTURE, write_seg
from locum.imaging.inputs import find_inputs
from locum.imaging.layouts.locating import image_files
from locum.support.errors import Problems, UserError
from tests.making import _dicom, _item, drawn, surveyed, write_rtstruct, write_series

SIDE = 16
PIXELS = {
    **{"Rows": SIDE, "Columns": SIDE, "SamplesPerPixel": 1, "PixelRepresentation": 0},
    **{"BitsAllocated": 16, "BitsStored": 16, "HighBit": 15},
    "PhotometricInterpretation": "MONOCHROME2",
}
TILTED = [1, 0, 0, 0, round(np.cos(0.3), 6), round(-np.sin(0.3), 6)]
UNEVEN = [0, 2.5, 5, 7.5, 10, 15, 20, 25]
NUMBERS = {
    **{"series_instance_uid": uid.generate_uid(), "series_number": 1},
    **{"sop_instance_uid": uid.generate_uid(), "instance_number": 1},
}


def filled(*values):
    return np.repeat(np.array(values, "<u2"), SIDE * SIDE).tobytes()


def ids():
    return {f"{name}InstanceUID": uid.generate_uid() for name in ("Study", "Series")}


def edited(files, change):
    for index, file in enumerate(files):
        dataset = pydicom.dcmread(file)
        change(dataset, index)
        dataset.save_as(file)
    return files


def thickness_at(height, heights):
    return 5 if heights is UNEVEN and height > 10 else 2.5


def classic(folder, heights=range(0, 16, 2), **tags):
    def place(dataset, index):
        dataset.ImagePositionPatient = [0, 0, heights[index]]
        dataset.PixelData = filled(100 + 2 * heights[index])
        dataset.SliceThickness = tags.get("SliceThickness", thickness_at(heights[index], heights))

    files = write_series(folder / "ct", np.zeros((len(heights), SIDE, SIDE)), **tags)
    return edited(files, place)


def enhanced(folder, heights, slopes=None):
    frames = [
        _item(
            PlanePositionSequence=[_item(ImagePositionPatient=[0, 0, height])],
            PixelValueTransformationSequence=[_item(RescaleSlope=slope, RescaleIntercept=0)],
        )
        for height, slope in zip(heights, slopes or [1] * len(heights), strict=True)
    ]
    shared = _item(
        PixelMeasuresSequence=[
            _item(PixelSpacing=[1, 1], SliceThickness=thickness_at(heights[-1], heights))
        ],
        PlaneOrientationSequence=[_item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
    )
    path = _dicom(
        folder / "frames.dcm",
        uid.EnhancedMRImageStorage,
        **PIXELS | ids(),
        FrameOfReferenceUID=uid.generate_uid(),
        NumberOfFrames=len(heights),
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=frames,
        PixelData=filled(*(100 + 2 * height for height in heights)),
    )
    return [path]


def picture(path, sop_class=uid.DigitalXRayImageStorageForPresentation, **tags):
    return _dicom(path, sop_class, **PIXELS | ids() | {"PixelData": filled(7)} | tags)


def sources(files):
    """Returns the files with the tags that highdicom insists on."""
    datasets = [pydicom.dcmread(file) for file in files]
    for dataset in datasets:
        dataset.update({tag: None for tag in COPIED_TAGS if tag not in dataset})
    return datasets


def box(count, slices):
    mask = np.zeros((count, SIDE, SIDE), np.uint8)
    mask[slices, 4:9, 5:11] = 1
    return mask


each_kind = pytest.mark.parametrize("series", [classic, enhanced])


@each_kind
@pytest.mark.parametrize(
    ("heights", "spacing"),
    [([6, 4, 2, 0], 2), ([0, 4, 8, 2, 6], 2), ([0, 3.33, 6.67, 10], 3.3333), (UNEVEN, 2.5)],
)
def test_frames_lie_where_their_positions_say(tmp_path, series, heights, spacing):
    scan = read_scan(series(tmp_path, heights))
    assert scan.grid.spacing == (spacing, 1, 1)
    expected = 100 + 2 * np.arange(0, max(heights) + 0.1, spacing)
    assert np.allclose(scan.voxels[0, :, 0, 0], expected, atol=1)


@each_kind
@pytest.mark.parametrize(
    ("heights", "cause"),
    [
        ([0, 2, 4, 0, 2, 4], "several slices at one position"),
        ([0, 2, 4, 10], r"missing after the one at \[0.0, 0.0, 4.0\]"),
        ([0, 2, 4, 6, 10, 12, 14, 16], r"missing after the one at \[0.0, 0.0, 6.0\]"),
    ],
)
def test_echoes_and_gaps_are_refused(tmp_path, series, heights, cause):
    with pytest.raises(UserError, match=cause):
        read_scan(series(tmp_path, heights))


def test_each_frame_has_its_own_slope(tmp_path):
    scan = read_scan(enhanced(tmp_path, [0, 2, 4], slopes=[1, 2, 0.5]))
    assert scan.voxels[0, :, 0, 0].tolist() == [100, 208, 54]


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"PixelSpacing": [2, 2]}, "pixel spacing"),
        ({"Rows": 8}, "size"),
        ({"ImageOrientationPatient": TILTED}, "orientation"),
    ],
)
def test_the_odd_slice_is_blamed_and_not_a_sound_one(tmp_path, tags, cause):
    files = classic(tmp_path)
    edited(files[:1], lambda dataset, _: dataset.update(tags))
    with pytest.raises(UserError, match=f"{files[0].name}: differs from the rest .* in {cause}"):
        read_scan(files)


def test_what_is_no_slice_is_passed_over(tmp_path):
    files = classic(tmp_path, ImageType=["ORIGINAL", "PRIMARY"])
    first = pydicom.dcmread(files[0])
    own = {"SeriesInstanceUID": first.SeriesInstanceUID, "StudyInstanceUID": first.StudyInstanceUID}
    _dicom(tmp_path / "ct/plan", uid.RTPlanStorage, Modality="RTPLAN", Rows=0)
    _dicom(tmp_path / "ct/raw", uid.RawDataStorage, Modality="MR", **own)
    picture(tmp_path / "ct/screen", uid.SecondaryCaptureImageStorage, **own)
    picture(tmp_path / "ct/projection", uid.CTImageStorage, ImageType=["DERIVED", "MIP"], **own)
    assert set(image_files(tmp_path / "ct")) == set(files)
    with pytest.raises(UserError, match="is RT Plan Storage, and no image"):
        read_scan([tmp_path / "ct/plan"])


def test_two_views_in_a_series_are_two_images(tmp_path):
    series = ids()
    for view in ("front", "side"):
        picture(tmp_path / f"{view}.dcm", **series)
    channels = Channels(stored=1, picked=[0], files=[], has_time_frames=False)
    assert [case.name for case in find_inputs([tmp_path], channels, Problems())] == [
        "front",
        "side",
    ]


def test_ultrasound_and_x_rays_have_the_patients_spacing(tmp_path):
    region = _item(PhysicalDeltaX=0.02, PhysicalDeltaY=0.03)
    region.PhysicalUnitsXDirection = region.PhysicalUnitsYDirection = 3
    sound = picture(
        tmp_path / "a", uid.UltrasoundImageStorage, SequenceOfUltrasoundRegions=[region]
    )
    calibrated = picture(tmp_path / "b", ImagerPixelSpacing=[0.2, 0.2], PixelSpacing=[0.1, 0.1])
    assert read_scan([sound]).grid.spacing == (1, 0.3, 0.2)
    assert read_scan([calibrated]).grid.spacing == (1, 0.1, 0.1)


@pytest.mark.parametrize(
    "syntax", [uid.RLELossless, uid.JPEGLSLossless, uid.DeflatedExplicitVRLittleEndian]
)
def test_compressed_slices(tmp_path, syntax):
    def compress(dataset, _):
        if syntax.is_compressed:
            dataset.compress(syntax)
        dataset.file_meta.TransferSyntaxUID = syntax

    scan = read_scan(edited(classic(tmp_path, [0, 2]), compress))
    assert scan.voxels[0, :, 3, 3].tolist() == [100, 104]


def ring(height, points=12):
    angles = np.linspace(0, 2 * np.pi, points, endpoint=False)
    return np.c_[8 + 5 * np.cos(angles), 8 + 5 * np.sin(angles), np.full(points, height)].round(6)


@pytest.mark.filterwarnings("ignore:The value for the data element")
def test_a_contour_over_64_kilobytes_and_one_on_a_thick_slice(tmp_path):
    files = classic(tmp_path, UNEVEN)
    contours = {"long": [ring(5, 4000)], "thick": [ring(15), ring(20)]}
    found = drawn(read_scan(files), write_rtstruct(tmp_path / "rs.dcm", files, contours))
    assert found["long"][2].sum() == pytest.approx(np.pi * 25, rel=0.1)
    slices = set(np.flatnonzero(found["thick"].any(axis=(1, 2))))
    assert {6, 7, 8} <= slices <= {5, 6, 7, 8, 9}


def test_an_export_without_preambles(tmp_path):
    for patient in range(4):
        files = classic(tmp_path / f"a/p{patient}", [patient + step for step in (0, 2, 4)])
        structures = write_rtstruct(files[0].with_name("RS"), files, {"lesion": [ring(patient)]})
        for file in (*files, structures):
            dataset = pydicom.dcmread(file)
            del dataset.file_meta
            dataset.preamble = None
            dataset.save_as(file, implicit_vr=True)
    assert [sample.labels for sample in surveyed(tmp_path / "a").measurements("test")] == [(1,)]


def jittered(dataset, index):
    dataset.ImageOrientationPatient = [1, 1e-6 * (index % 2), 0, 0, 1, 0]


SOURCES = {
    "tilted": lambda folder: classic(folder, ImageOrientationPatient=TILTED),
    "rounded": lambda folder: classic(folder, [round(0.625 * step, 2) for step in range(8)]),
    "stale spacing": lambda folder: classic(folder, SpacingBetweenSlices=-3, SliceThickness=None),
    "jitter": lambda folder: edited(classic(folder), jittered),
    "unknown sex": lambda folder: classic(folder, PatientSex="U"),
    "no frame of reference": lambda folder: classic(folder, FrameOfReferenceUID=None),
    "shuffled frames": lambda folder: enhanced(folder, [0, 4, 8, 2, 6, 10, 14, 12]),
    "two spacings": lambda folder: classic(folder, UNEVEN),
    "x-ray": lambda folder: [picture(folder / "x.dcm", PatientOrientation=["L", "F"])],
}


@pytest.mark.parametrize("source", SOURCES)
def test_a_seg_with_omitted_frames_reads_back_the_same(tmp_path, source):
    files = SOURCES[source](tmp_path)
    scan = read_scan(files)
    count = scan.grid.shape[0]
    mask = box(count, [1, 3] if count > 1 else [0])
    write_seg(tmp_path / "seg.dcm", mask, series=files, labels=["organ"], model="m")
    assert np.array_equal(drawn(scan, tmp_path / "seg.dcm")["organ"], mask)


def test_a_seg_of_another_scan_is_refused(tmp_path):
    write_seg(tmp_path / "s.dcm", box(8, [1]), series=classic(tmp_path), labels=["a"], model="m")
    with pytest.raises(UserError, match="lies elsewhere"):
        drawn(read_scan(classic(tmp_path / "other", range(1, 17, 2))), tmp_path / "s.dcm")


@pytest.mark.parametrize(
    ("heights", "kind", "is_kept"),
    [
        ([12, 14], "AXIAL", True),
        ([6], "AXIAL", True),
        ([2, 3], "AXIAL", False),
        ([12], "MIP", False),
    ],
)
def test_derived_slices_are_kept_if_they_continue_the_stack(tmp_path, heights, kind, is_kept):
    files = classic(tmp_path, [0, 2, 4, 8, 10, *heights], ImageType=["ORIGINAL", "PRIMARY"])
    edited(
        files[5:], lambda dataset, _: dataset.update({"ImageType": ["DERIVED", "PRIMARY", kind]})
    )
    assert set(image_files(tmp_path / "ct")) == set(files if is_kept else files[:5])


@pytest.mark.parametrize(
    ("heights", "thicknesses", "last_before_hole"),
    [
        ([0, 1, 2, 3, 4, 6, 8, 10, 11, 12, 13], [2] * 11, 4),
        ([0, 1, 2, 3, 4, 6, 8, 10, 11, 12, 13], [None] * 11, 4),
        ([0, 1, 2, 3, 5, 7, 9], [1] * 7, 3),
        ([0, 2.5, 5, 7.5, 15, 20, 25, 30], [2.5] * 4 + [5] * 4, 7.5),
        ([0, 2.5, 5, 7.5, 15, 20, 25, 30], [None] * 8, 7.5),
        ([0, 2.5, 5, 7.5, 11.25, 16.25, 21.25, 26.25], [2.5] * 4 + [5] * 4, None),
        ([0, 4.22, 8.44, 12.66, 13.8, 21.18, 28.56, 35.94], [4] * 4 + [7] * 4, None),
        (UNEVEN, [None] * 8, None),
    ],
)
def test_missing_slices_do_not_pass_for_thick_ones(
    tmp_path, heights, thicknesses, last_before_hole
):
    files = classic(tmp_path, heights)
    edited(files, lambda dataset, index: dataset.update({"SliceThickness": thicknesses[index]}))
    if last_before_hole is None:
        assert read_scan(files).grid.planes is not None
    else:
        with pytest.raises(
            UserError, match=rf"missing after the one at \[0.0, 0.0, {last_before_hole}"
        ):
            read_scan(files)


def test_a_contour_that_is_stored_twice_counts_once(tmp_path):
    files = classic(tmp_path)
    contours = {"once": [ring(2)], "twice": [ring(2), ring(2)]}
    found = drawn(read_scan(files), write_rtstruct(tmp_path / "rs.dcm", files, contours))
    assert found["once"].any() and np.array_equal(found["twice"], found["once"])


def test_a_scout_does_not_displace_a_stack_of_captures(tmp_path):
    study = {"StudyInstanceUID": uid.generate_uid()}
    capture = {"SOPClassUID": uid.SecondaryCaptureImageStorage}
    files = edited(classic(tmp_path, **study), lambda dataset, _: dataset.update(capture))
    scout = ["ORIGINAL", "PRIMARY", "LOCALIZER"]
    picture(tmp_path / "ct/scout", uid.CTImageStorage, ImageType=scout, **study)
    assert set(image_files(tmp_path / "ct")) == set(files)


def test_an_enhanced_series_with_one_frame_per_file(tmp_path):
    series = ids()
    for height in (4, 0, 2):
        (file,) = edited(enhanced(tmp_path, [height]), lambda dataset, _: dataset.update(series))
        file.rename(tmp_path / f"{height}.dcm")
    files = image_files(tmp_path)
    assert read_scan(files).voxels[0, :, 0, 0].tolist() == [100, 104, 108]
    with pytest.raises(UserError, match="cannot have a DICOM SEG"):
        write_seg(tmp_path / "seg.dcm", box(3, [1]), series=files, labels=["a"], model="m")


@pytest.mark.parametrize(("shades", "value"), [("MONOCHROME2", 700), ("MONOCHROME1", 65535 - 700)])
def test_a_modality_lookup_table_is_applied(tmp_path, shades, value):
    table = _item(LUTDescriptor=[16, 0, 16], ModalityLUTType="US")
    table.add_new("LUTData", "US", list(range(0, 1600, 100)))
    path = picture(tmp_path / "a", ModalityLUTSequence=[table], PhotometricInterpretation=shades)
    assert (read_scan([path]).voxels == value).all()


def test_monochrome1_is_inverted_within_its_stored_bits(tmp_path):
    path = picture(
        tmp_path / "a", PhotometricInterpretation="MONOCHROME1", BitsStored=12, HighBit=11
    )
    assert (read_scan([path]).voxels == 4095 - 7).all()


def test_a_palette_gives_colours(tmp_path):
    tags = {"PhotometricInterpretation": "PALETTE COLOR"}
    for step, colour in enumerate(("Red", "Green", "Blue"), start=1):
        table = np.arange(16) * 1000 * step
        tags[f"{colour}PaletteColorLookupTableDescriptor"] = [16, 0, 16]
        tags[f"{colour}PaletteColorLookupTableData"] = table.astype("<u2").tobytes()
    scan = read_scan([picture(tmp_path / "a", uid.UltrasoundImageStorage, **tags)])
    assert scan.voxels[:, 0, 0, 0].tolist() == [7000, 14000, 21000]


def test_a_legacy_converted_file_reads_as_its_series(tmp_path):
    tags = {"Modality": "CT", "RescaleSlope": 2, "RescaleIntercept": -1024}
    files = classic(tmp_path, ImageType=["ORIGINAL", "PRIMARY", "AXIAL"], **tags)
    highdicom.legacy.LegacyConvertedEnhancedCTImage(sources(files), **NUMBERS).save_as(
        tmp_path / "a.dcm"
    )
    converted, series = read_scan([tmp_path / "a.dcm"]), read_scan(files)
    assert np.array_equal(converted.voxels, series.voxels)
    assert np.allclose(converted.grid.affine, series.grid.affine)


def test_a_fractional_seg_is_cut_at_one_half(tmp_path):
    files = classic(tmp_path)
    segment = highdicom.seg.SegmentDescription(1, "organ", STRUCTURE, STRUCTURE, "MANUAL")
    highdicom.seg.Segmentation(
        sources(files),
        0.6 * box(8, [1]) + 0.4 * box(8, [3]),
        "FRACTIONAL",
        [segment],
        **NUMBERS,
        manufacturer="a",
        manufacturer_model_name="b",
        software_versions="1",
        device_serial_number="1",
    ).save_as(tmp_path / "seg.dcm")
    assert np.array_equal(drawn(read_scan(files), tmp_path / "seg.dcm")["organ"], box(8, [1]))
