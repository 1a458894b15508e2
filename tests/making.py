"""Small generated scans and scenarios. Files are written with other code than Locum's."""

import json
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from PIL import Image
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, RTStructureSetStorage, generate_uid

from locum.audit.ledger import Ledger
from locum.clients.folder import SiteFolder, SiteSettings
from locum.clients.survey import survey
from locum.imaging.case import Case
from locum.imaging.masks import read_structures
from locum.scenario.source import Source
from locum.scenario.training import Plan, Recipe


def slow_except(quick, values):
    """Parameters, of which only those in `quick` are not left to `make test-full`."""
    return [
        pytest.param(value, marks=[] if value in quick else pytest.mark.slow) for value in values
    ]


def blob(seed, shape=(8, 20, 24), values=(1,)):
    """An image with a bright box per mask value, and its mask."""
    random = np.random.default_rng(seed)
    mask = np.zeros(shape, np.uint8)
    image = random.normal(60, 8, shape)
    for index, value in enumerate(values):
        starts = [random.integers(1, size // 2) for size in shape]
        starts[-1] = 1 + index * shape[-1] // len(values) + random.integers(2)
        sizes = [size // 3 for size in shape[:-1]] + [shape[-1] // (len(values) + 2)]
        box = tuple(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))
        mask[box] = value
        image[box] += 70 + 50 * index
    return image.clip(1, 255).astype(np.uint8), mask


def write(path, array, *, spacing=None, origin=None, direction=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() in (".png", ".jpg", ".tif"):
        Image.fromarray(array).save(path)
        return path
    image = sitk.GetImageFromArray(array, isVector=False)
    for setter, value in (("Spacing", spacing), ("Origin", origin), ("Direction", direction)):
        if value is not None:
            getattr(image, f"Set{setter}")([float(number) for number in np.ravel(value)])
    lower = path.with_name("draft" + "".join(path.suffixes).lower())
    sitk.WriteImage(image, lower)
    return lower.rename(path)


def read(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


def paired_site(root, count=5, *, seed=0, suffix=".nii.gz", invert=False, **options):
    if suffix == ".png":
        options.setdefault("shape", (32, 36))
    for index in range(count):
        image, mask = blob(1000 * seed + index, **options)
        write(root / "images" / f"case{index}{suffix}", 255 - image if invert else image)
        write(root / "labels" / f"case{index}{suffix}", mask)
    return root


def sites_in(folder, names="abc", count=5, **keys):
    return [
        {"name": name, "data": paired_site(folder / name, count, seed=seed, suffix=".png"), **keys}
        for seed, name in enumerate(names)
    ]


def facts(run, kind):
    return [entry.fact for entry in Ledger(run).entries if entry.fact.kind == kind]


def models(run):
    return [version.model for version in facts(run, "version_trained")]


def scenario_file(folder, sites, **keys):
    content = {"name": "trial", "labels": ["lesion"], "training": {"steps": 30}} | keys
    path = folder / "scenario.yaml"
    path.write_text(json.dumps(content | {"sites": sites}, default=str, indent=1))
    return path


def surveyed(data, known=("lesion",), **source):
    state = SiteFolder(Path(data).parent / "state")
    settings = SiteSettings(
        name="a", source=Source(data=data, **source), labels=known, split_seed=0
    )
    return survey(settings, state)


def drawn(image, mask):
    frames = read_structures(Case("", {}, {mask: None}), image, {})
    return {
        structure.mark.name or structure.mark.value: structure.draw() for structure in frames[None]
    }


def small_plan(network=None, **changes):
    """`changes` may hold the U-Net's arguments too."""
    fields = {
        "channels": 1,
        "labels": ["lesion"],
        "normalisation": ["zscore"],
        "crop": True,
        "spacing": [1, 1, 1],
        "patch": [8, 16, 16],
        "overlap": 0.5,
        "stretch": 1,
    }
    unet = {
        "features": [4, 8, 8],
        "kernels": [[3, 3, 3]] * 3,
        "strides": [[1, 1, 1], [2, 2, 2], [2, 2, 2]],
        "slim": True,
    }
    unet = {key: changes.pop(key, default) for key, default in unet.items()}
    fields |= {"network": network or unet, "divisors": np.prod(unet["strides"], axis=0).tolist()}
    return Plan(**fields | changes)


def small_recipe(**changes):
    fields = {
        "steps": 10,
        "batch_size": 2,
        "optimiser": "muon",
        "learning_rate": 0.03,
        "weight_decay": 0,
        "foreground": 0.5,
        "augment": 0,
        "precision": "float32",
    }
    return Recipe(**fields | changes)


class InMemory:
    """A training example."""

    def __init__(self, image, mask):
        self._image, self._mask = ((image[None] - 80.0) / 40).astype(np.float16), mask

    def image(self):
        return self._image

    def labels(self):
        return self._mask

    def unknown(self):
        return []

    def landmarks(self):
        return np.array(
            [np.argwhere(self._mask == value)[:1] for value in np.unique(self._mask)[1:]]
        )


def _dicom(path, sop_class, **tags):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.SOPClassUID, dataset.SOPInstanceUID = sop_class, generate_uid()
    dataset.update(tags)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def write_series(folder, array, *, spacing=(1, 1, 1), origin=(0, 0, 0), direction=None, **tags):
    """File names and instance numbers run against the slices' order."""
    axes = np.eye(3) if direction is None else np.reshape(direction, (3, 3))
    shared = {
        "Modality": "MR",
        "PatientID": folder.parent.name,
        "StudyInstanceUID": generate_uid(),
        "SeriesInstanceUID": generate_uid(),
        "FrameOfReferenceUID": generate_uid(),
        "ImageOrientationPatient": axes.T[:2].ravel().round(8).tolist(),
        "PixelSpacing": [spacing[1], spacing[0]],
        "SliceThickness": spacing[2],
        "Rows": array.shape[1],
        "Columns": array.shape[2],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 1,
    }
    return [
        _dicom(
            folder / f"IM{len(array) - index:03}",
            CTImageStorage,
            **shared | tags,
            InstanceNumber=len(array) - index,
            ImagePositionPatient=(origin + axes[:, 2] * index * spacing[2]).round(6).tolist(),
            PixelData=plane.astype("<i2").tobytes(),
        )
        for index, plane in enumerate(array)
    ]


def _item(**tags):
    item = Dataset()
    item.update(tags)
    return item


def write_rtstruct(path, series, structures):
    """`structures` maps names to lists of contours, each a list of x, y, z in millimetres."""
    image = pydicom.dcmread(series[0])
    numbered = list(enumerate(structures.items(), start=1))
    return _dicom(
        path,
        RTStructureSetStorage,
        Modality="RTSTRUCT",
        PatientID=image.PatientID,
        SeriesInstanceUID=generate_uid(),
        ReferencedFrameOfReferenceSequence=[_item(FrameOfReferenceUID=image.FrameOfReferenceUID)],
        StructureSetROISequence=[_item(ROINumber=n, ROIName=name) for n, (name, _) in numbered],
        ROIContourSequence=[
            _item(
                ReferencedROINumber=number,
                ContourSequence=[
                    _item(
                        ContourGeometricType="CLOSED_PLANAR", ContourData=np.ravel(contour).tolist()
                    )
                    for contour in contours
                ],
            )
            for number, (_, contours) in numbered
        ],
    )


def outline(box_mask):
    """Contours around a box of voxels of 1 mm."""
    where = np.argwhere(box_mask)
    (_, top, left), (_, bottom, right) = where.min(axis=0) - 0.5, where.max(axis=0) + 0.5
    corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
    return [[(x, y, float(z)) for x, y in corners] for z in np.unique(where[:, 0])]


def radiotherapy_site(root, names, count=4, seed=0, **tags):
    for index in range(count):
        image, mask = blob(1000 * seed + index, values=range(1, len(names) + 1))
        series = write_series(root / f"P{seed}{index}" / "ct", image, **tags)
        contours = {name: outline(mask == value) for value, name in enumerate(names, start=1)}
        write_rtstruct(root / f"P{seed}{index}" / "rs.dcm", series, contours)
    return root
