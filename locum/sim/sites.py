"""Writes a simulated site to disk as ordinary files, which its client reads like any others."""

import csv
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import cycle
from pathlib import Path
from urllib.parse import quote

import numpy as np

from locum.audit.stored import Stored
from locum.clients.checks import ungrouped_patients
from locum.clients.findings import stamp_of
from locum.clients.folder import SiteFolder, SiteSettings, load
from locum.clients.inventory import Inventory
from locum.imaging.case import Case, Collection
from locum.imaging.fingerprint import measure
from locum.imaging.formats.nifti import write_nifti
from locum.imaging.geometry import Array, Grid
from locum.imaging.label_checks import SampleMarks, check_labels
from locum.imaging.labels import Alignment
from locum.imaging.layouts import find_cases
from locum.imaging.samples import Sample, read_samples
from locum.scenario.fields import plain
from locum.scenario.schema import Scenario, Site
from locum.scenario.simulation import Scanner
from locum.scenario.source import DISTINCT, Source
from locum.sim.phantoms import PHANTOMS
from locum.sim.scanners import scan_with
from locum.support.errors import Problems, UserError
from locum.support.files import digest_of, replacing
from locum.support.progress import in_parallel
from locum.support.seeds import seed_for

Row = dict[str, str]

KEPT_KEYS = (
    "validation",
    "fewest_validation",
    "test",
    "trains",
    "shares",
    "group_by",
    "smallest_group",
)


class _Deal(Stored):
    """The share of a data set that each patient was dealt to, counted from 0."""

    parts: dict[str, int]


def simulate(site: Site, scenario: Scenario, place: SiteFolder, delivery: int = 0) -> Source:
    """Write a site's simulated cases, unless they are up to date, and return their source.

    They are seeded by `split_seed`, so that every seed and method meets the same data.
    """
    assert site.simulate
    simulation = site.simulate
    folder = place.simulated
    problems = Problems()
    collection = None if simulation.phantom else _share(site, scenario, place.deal, problems)
    stamps = [(case, stamp_of(case)) for case in collection.cases] if collection else []
    rules = site.model_dump(include={*Source.model_fields, "simulate"} - {"shares"})
    common = scenario.model_dump(include={"labels", "overlapping", "split_seed"})
    done = folder / f".{digest_of([rules, common, stamps])}.json"
    if problems or not done.exists():
        shutil.rmtree(folder, ignore_errors=True)
        writer = _Writer(site, scenario, folder, lambda _: simulation.scanner)
        names = [f"phantom{delivery or ''}_{index:03}" for index in range(simulation.cases or 0)]
        reading = writer.copy(collection, problems) if collection else writer.make_phantoms(names)
        problems.raise_if_any()
        with replacing(done) as draft:
            draft.write_text(reading.model_dump_json())
    kept = {name: getattr(site, name) for name in KEPT_KEYS}
    reading = Source.model_validate_json(done.read_bytes())
    return reading.model_copy(update={"data": folder.resolve() / "cases.csv", **kept})


def simulate_stream(
    site: Site, scenario: Scenario, folder: SiteFolder, inventory: Inventory
) -> None:
    """Write the site's daily scans: fresh phantoms, or its test patients in turn."""
    assert site.simulate
    event, place, own_scanner = scenario.stream_at(site.name), folder.stream, site.simulate.scanner
    assert event
    done = place.path / f".{digest_of([event.model_dump(), inventory.digest])}"
    if done.exists():
        return
    shutil.rmtree(place.path, ignore_errors=True)
    names = [f"{event.date + timedelta(days)}" for days in range(event.days or 0)]

    def scanner_on(name: str) -> Scanner:
        has_changed = event.changes and name >= str(event.changes)
        return event.simulate.scanner if has_changed and event.simulate else own_scanner

    writer, problems = _Writer(site, scenario, place.simulated, scanner_on), Problems()
    if site.simulate.phantom:
        source = writer.make_phantoms(names)
    else:
        collection = _share(site, scenario, folder.deal, problems)
        held_out = {item.case.patient for item in inventory.of("test")}
        cases = cycle(case for case in collection.cases if case.patient in held_out)
        daily = [replace(case, name=name) for name, case in zip(names, cases, strict=False)]
        source = writer.copy(replace(collection, cases=daily), problems)
    load(folder.settings, SiteSettings).model_copy(update={"source": source}).write(place.settings)
    done.touch()


def _share(site: Site, scenario: Scenario, kept: Path, problems: Problems) -> Collection:
    """Returns the site's share of a data set, which has no patient in common with another share.

    Patients are dealt out in a seeded order. The deal is stored in `kept`, since with one patient
    more or less all after them would change sites.
    """
    assert site.simulate
    collection = find_cases(site, problems)
    if not (kept.exists() or collection.grouping or site.patient):
        problems.extend(ungrouped_patients(collection.cases, site))
        problems.raise_if_any()  # No deal is kept that could part a patient's cases.
    part, parts = map(int, site.simulate.share.split("/"))
    everyone = {case.patient or "" for case in collection.cases}
    dealt = sorted(everyone, key=lambda patient: seed_for("share", scenario.split_seed, patient))
    if kept.exists():
        deal = {patient: seed_for(patient) % parts for patient in dealt} | load(kept, _Deal).parts
    else:
        deal = {patient: index % parts for index, patient in enumerate(dealt)}
        _Deal(parts=deal).write(kept)
    mine = {patient for patient, share in deal.items() if share == part - 1}
    cases = [case for case in collection.cases if case.patient in mine]
    if not cases:
        raise UserError(f"{site.data}: has no patient for share {part}/{parts}. Use fewer shares.")
    return replace(collection, cases=cases[: site.simulate.cases])


class _Writer:
    """Writes a simulated site's images, masks and manifest."""

    def __init__(
        self, site: Site, scenario: Scenario, folder: Path, scanner: Callable[[str], Scanner]
    ) -> None:
        """`scanner` gives the one that takes a case, by its name."""
        assert site.simulate
        self._site, self._simulation, self._folder = site, site.simulate, folder
        self._scanner = scanner
        self._seed = scenario.split_seed
        self._alignment = Alignment(site, scenario.labels, scenario.overlapping)
        self._task = f"Simulating {site.name}"

    def make_phantoms(self, names: Sequence[str]) -> Source:
        phantom = PHANTOMS[str(self._simulation.phantom)]

        def make(name: str) -> Row:
            image, mask, grid = phantom.make(self._random("anatomy", name))
            return self._write(name, image[None], {"mask": mask}, grid) | {"patient": name}

        self._write_manifest(in_parallel(make, names, self._task))
        named = {plain(name): value for value, name in enumerate(phantom.labels, start=1)}
        rules = self._site.labels or {
            label: (label,) for label in self._alignment.labels if plain(label) in named
        }

        def values(keys: Sequence[int | str]) -> tuple[int | str, ...]:
            return tuple(named.get(plain(str(key)), key) for key in keys)

        labels = {label: values(keys) for label, keys in rules.items()}
        return Source(labels=labels, drop=values(self._site.drop), modality=(phantom.modality,))

    def copy(self, collection: Collection, problems: Problems) -> Source:
        """Write real cases through the site's scanner, with labels aligned and channels picked."""
        marked: dict[str, SampleMarks] = {}
        is_ct: list[tuple[bool, ...]] = []

        def copy_case(case: Case) -> list[Row]:
            rows = []
            with problems.gathering():
                for sample in read_samples(case, collection, self._alignment):
                    name = case.name if sample.frame is None else f"{case.name}_t{sample.frame}"
                    measured = measure(sample)
                    marked[name] = SampleMarks(case, sample.marks, measured.labels)
                    is_ct.append(measured.is_ct)
                    grouped = collection.grouping or sample.frame is not None
                    row = self._write(name, sample.image, self._masks(sample), sample.grid)
                    rows.append(
                        {key: case.attributes.get(plain(key), "") for key in self._site.group_by}
                        | row
                        | ({"patient": str(case.patient)} if grouped else {})
                        | {"split": case.subset or ""}
                    )
            return rows

        rows_by_case = in_parallel(copy_case, collection.cases, self._task)
        rows = [row for case_rows in rows_by_case for row in case_rows]
        in_order = [marked[row["case"]] for row in rows]
        alignment = self._alignment.with_regions(collection.regions)
        mapping = check_labels(in_order, alignment, self._site.name, problems)
        problems.raise_if_any()
        self._write_manifest(rows)
        return Source(
            labels={label: (self._alignment.labels.index(label) + 1,) for label in mapping.labels},
            ignore=(self._alignment.coding.ignored,),
            absent=self._site.absent,
            patient=DISTINCT
            if self._site.patient == DISTINCT and "patient" not in rows[0]
            else None,
            drop=("others",),
            modality=tuple(
                "CT" if flag else "other" for flag in max(sorted(is_ct), key=is_ct.count)
            ),
        )

    def _masks(self, sample: Sample) -> dict[str, Array]:
        """Returns a label map, or where that cannot hold the labels a mask for each, by column."""
        coding = sample.coding
        if not (coding.overlapping or self._site.absent == "unknown"):
            return {"mask": sample.mask}
        masks = {label: coding.inside(sample.mask, label) for label in coding.labels}
        masks[coding.ignored] = sample.mask == coding.ignored
        return {
            f"mask_{value}": inside.view(np.uint8)
            for value, inside in masks.items()
            if value not in sample.unknown
        }

    def _write(self, name: str, image: Array, masks: Mapping[str, Array], grid: Grid) -> Row:
        scanned = scan_with(self._scanner(name), image, self._random("scanner", name))
        row = {"case": name}
        for column, voxels in {"image": scanned, **masks}.items():
            folder = {"image": "images", "mask": "labels"}.get(column, column)
            row[column] = f"{folder}/{quote(name, safe=' ')}.nii.gz"
            (self._folder / folder).mkdir(parents=True, exist_ok=True)
            write_nifti(self._folder / row[column], voxels.reshape(-1, *grid.shape), grid)
        return row

    def _write_manifest(self, rows: Sequence[Row]) -> None:
        with (self._folder / "cases.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list({column: 0 for row in rows for column in row}))
            writer.writeheader()
            writer.writerows(rows)

    def _random(self, purpose: str, case: str) -> np.random.Generator:
        return np.random.default_rng(seed_for(purpose, self._seed, self._site.name, case))
