"""Verdicts, expected Dice, routing and drift alarms, on the test cases of real scenarios."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import fmean, median

import numpy as np
from scipy.stats import mannwhitneyu

from benchmarks.harness import WORK, Figures, Row, fresh, stage
from benchmarks.served import samples, segmenter, shipped, state_of
from locum.api.predict import predict
from locum.imaging.case import Case
from locum.imaging.coding import Coding
from locum.imaging.formats import mask_suffix, read_scan, write_mask
from locum.imaging.formats.nifti import write_nifti
from locum.imaging.geometry import Array, Grid, Reorientation
from locum.imaging.pieces import prune
from locum.imaging.preprocessing import prepare
from locum.imaging.resampling import resample
from locum.imaging.samples import Sample
from locum.learning.device import Device
from locum.metrics.drift import drifts
from locum.metrics.masks import dice
from locum.scenario.simulation import Scanner
from locum.serving.masks import Output
from locum.serving.routing import Segmented, segment_case
from locum.serving.segmenter import Segmenter
from locum.serving.windows import segment
from locum.sim.scanners import scan_with
from locum.support.errors import UserError

SCENARIOS = ("heart", "retina", "headneck")
SUBSET = os.environ.get("LOCUM_BENCHMARK_SUBSET", "test")
OTHER_SCANS = (
    *("heart/acdc/images/*", "headneck/imagesTr/*", "hippocampus/imagesTr/*"),
    *("formats/totalseg/example_ct_sm*", "formats/totalseg/example_mr_sm*"),
    *("formats/slicer_nrrd/CTChest4*", "formats/nrrd_breast/*image*"),
    "formats/spinalcord_nifti/t2.nii*",
)
# Each kind of change, from weak to strong. The weakest that costs 0.1 Dice is measured.
CHANGES = {
    "noise": [Scanner(noise=level) for level in (0.04, 0.08, 0.16, 0.32)],
    "contrast": [
        Scanner(contrast=(0, 0.25 + step, 0.5 + step, 0.75 - step, 1 - 2 * step))
        for step in (0.12, 0.25, 0.4)
    ],
    "bias": [Scanner(bias=level) for level in (0.4, 0.8, 1.6)],
}
MOST_CHANGED = 10
STREAMS, LONGEST_WAIT, QUIET_SCANS = 500, 100, 200_000


def verdicts() -> Iterator[Row]:
    for name in SCENARIOS:
        wrong, usual = wrong_inputs(name, SUBSET), ordinary(name, SUBSET)
        passed = f"{len(wrong['ok'])} of {wrong['tried']}"
        yield Row(f"{name}: wrong inputs that are `ok`", " ".join([passed, *wrong["ok"]]))
        own = [scan for scan in usual["scans"] if scan["adapter"] == scan["site"]]
        refused, doubted = (
            sum(scan["verdict"] == kind for scan in own) for kind in ("refused", "review")
        )
        yield Row(
            f"{name}: ordinary scans refused; not `ok`",
            f"{refused}; {refused + doubted} of {len(own)}",
        )
        yield Row(f"{name}: AUROC for bad masks", _auroc(usual["scans"], own))
        errors = [
            abs(scan["expected"] - scan["dice"]) for scan in own if scan["expected"] is not None
        ]
        yield Row(f"{name}: mean error of expected Dice", f"{fmean(errors):.3f}")
        routed = fmean(scan["routed"] - scan["dice"] for scan in own)
        yield Row(f"{name}: routed Dice, against knowing the site", f"{routed:+.4f}")
        waits = alarms(name, SUBSET)["waits"]
        slow = [f"{change} {wait:.0f}" for change, wait in waits.items() if wait > 10]
        over = f"{len(waits)} changes; over 10: {', '.join(slow) or 'none'}"
        yield Row(f"{name}: median scans until an alarm", f"{median(waits.values()):.1f} ({over})")
        yield Row(f"{name}: false alarms in 1,000 scans", _false_alarms(own))
        yield Row(f"{name}: time added per scan", f"{added_time(name)['share']:+.0%}")


@stage
def ordinary(name: str, subset: str) -> Figures:
    """Every site's served adapter on every site's scans, and each scan once without a site."""
    run = Path(shipped(name)["folder"])
    adapters = {
        site: segmenter(run, site) for site, known in state_of(run).sites.items() if known.version
    }
    scans = []
    for site in adapters:
        labels = _served_labels(run, adapters[site])
        for case, sample in samples(run, site, subset):
            routed = _dice(segment_case(case, list(adapters.values())), sample, labels)
            # An adapter that has no calibration for a site's organs says nothing about them.
            alike = [other for other in adapters if _served_labels(run, adapters[other]) == labels]
            for adapter in alike:
                found = segment_case(case, [adapters[adapter]], force=True)
                verdict, expected = found.assessment.verdict, found.assessment.expected_dice
                score = _dice(found, sample, labels)
                scans.append(
                    {"site": site, "adapter": adapter, "dice": score, "routed": routed}
                    | {"verdict": verdict, "expected": expected}
                )
    return {"scans": scans}


@stage
def wrong_inputs(name: str, subset: str) -> Figures:
    """Each goes to its site, and is routed too."""
    run = Path(shipped(name)["folder"])
    adapters = {
        site: segmenter(run, site) for site, known in state_of(run).sites.items() if known.version
    }
    passed, tried = [], 0
    for site in adapters:
        _, sample = next(samples(run, site, subset))
        for kind, image, grid in _spoilt(name, sample):
            tried += 2
            case = _as_case(name, image, grid)
            for way, among in ((site, [adapters[site]]), ("routed", list(adapters.values()))):
                try:
                    if segment_case(case, among).assessment.verdict == "ok":
                        passed.append(f"({kind}, {way})")
                except UserError:
                    continue
    return {"ok": passed, "tried": tried}


@stage
def alarms(name: str, subset: str) -> Figures:
    """The mean wait, over streams drawn from the changed scans."""
    run, random, waits = Path(shipped(name)["folder"]), np.random.default_rng(0), {}
    for site in (site for site in state_of(run).trainers() if state_of(run).sites[site].version):
        served, labels = segmenter(run, site), state_of(run).task(site).labels
        cases = [sample for _, sample in islice(samples(run, site, subset), MOST_CHANGED)]
        usual, _ = _through(Scanner(), cases, name, served, labels)
        for kind, scanners in CHANGES.items():
            outcomes = (_through(scanner, cases, name, served, labels) for scanner in scanners)
            if flags := next((flags for score, flags in outcomes if score <= usual - 0.1), None):
                found = [drifts(stream) for stream in random.choice(flags, (STREAMS, LONGEST_WAIT))]
                waits[f"{site} {kind}"] = fmean(
                    raised[0].raised + 1 if raised else LONGEST_WAIT for raised in found
                )
    return {"waits": waits}


@stage
def added_time(name: str) -> Figures:
    """`predict` against reading, segmenting and writing alone. Neither pays for imports."""
    run = Path(shipped(name)["folder"])
    site = state_of(run).trainers()[0]
    files = [case.path for case, _ in islice(samples(run, site, "test", "training"), 12)]

    def whole() -> None:
        predict(run, files, Output(fresh(WORK / name / "masks")), site=site)

    def bare() -> None:
        state_of.cache_clear()
        served, out = segmenter(run, site), fresh(WORK / name / "masks")
        plan, device = served.card.plan, Device.choose("auto", served.card.precision)
        for file in files:
            scan = read_scan([file])
            turn = Reorientation.to_standard(scan.grid)
            spacing = turn.grid(scan.grid).spacing
            mask = segment(
                served.network, prepare(turn.apply(scan.voxels), spacing, plan), plan, device
            )
            prune(mask, Coding.of(plan), served.card.pruned_at(site), spacing)
            write_mask(
                out / f"{file.stem}{mask_suffix(file)}", turn.undo(mask[None]), scan.grid, like=file
            )

    seconds = {whole: [], bare: []}
    for work in [whole, bare] * 3:
        start = time.process_time()
        work()
        seconds[work].append(time.process_time() - start)
    return {"share": min(seconds[whole]) / min(seconds[bare]) - 1}


def _served_labels(run: Path, served: Segmenter) -> list[int]:
    """Those of the site's labels that its version has learnt, and so can be expected to find."""
    state = state_of(run)
    learnt = state.learnt_labels(served.card.version)
    own = state.task(served.site).labels
    return [value for value in own if state.scenario.labels[value - 1] in learnt]


def _through(
    scanner: Scanner, cases: Sequence[Sample], name: str, served: Segmenter, labels: Sequence[int]
) -> tuple[float, list[bool]]:
    scores, flags = [], []
    for seed, sample in enumerate(cases):
        image = scan_with(scanner, sample.image, np.random.default_rng(seed))
        found = segment_case(_as_case(name, image, sample.grid), [served], force=True)
        scores.append(_dice(found, sample, labels))
        flags.append(found.assessment.verdict != "ok")
    return fmean(scores), flags


def _spoilt(name: str, sample: Sample) -> Iterator[tuple[str, Array, Grid]]:
    image, grid = sample.image.astype(np.float32), sample.grid
    yield "blank", 0 * image, grid
    yield "label map", 0 * image + sample.mask, grid
    if name == "retina":
        for factor in (0.25, 4):
            shape = (1, *(round(size * factor) for size in grid.shape[1:]))
            resized = np.stack([resample(channel, shape) for channel in image])
            yield f"{factor} times the resolution", resized, replace(grid, shape=shape)
    else:
        for factor in (0.1, 0.5, 2, 1 / np.array(grid.spacing)):
            scaled = grid.affine * np.append(np.broadcast_to(factor, 3), 1)
            yield f"spacing times {np.round(factor, 1)}", image, replace(grid, affine=scaled)
    if name == "headneck":
        yield "no intercept", image + 1024, grid
        yield "windowed", 255 * ((image + 160) / 400).clip(0, 1), grid
        yield "standardised", (image - image.mean()) / image.std(), grid
    for pattern in (pattern for pattern in OTHER_SCANS if not pattern.startswith(name)):
        other = read_scan([min(Path(os.environ["LOCUM_DATA"]).glob(pattern))])
        if name == "retina":  # One slice, as a picture of the same size.
            plane = resample(other.voxels[0, [other.grid.shape[0] // 2]], grid.shape)
            yield pattern, 0 * image + 255 * (plane - plane.min()) / np.ptp(plane), grid
        else:
            yield pattern, other.voxels, other.grid


def _as_case(name: str, image: Array, grid: Grid) -> Case:
    path = WORK / name / "scan.nii"
    path.parent.mkdir(parents=True, exist_ok=True)
    write_nifti(path, image, grid)
    return Case("scan", {"": (path,)})


def _dice(found: Segmented, sample: Sample, labels: Sequence[int]) -> float:
    if found.masks is None:
        return 0.0
    mask = Reorientation.to_standard(found.grid).apply(found.masks[0])
    return fmean(dice(mask == label, sample.mask == label) or 0 for label in labels)


def _auroc(scans: Sequence[Figures], own: Sequence[Figures]) -> str:
    """A mask is bad if it is over 0.1 below the median that its scan's own site gets."""
    sites = {scan["site"] for scan in own}
    usual = {site: median(scan["dice"] for scan in own if scan["site"] == site) for site in sites}
    bad, good = [], []
    for scan in (scan for scan in scans if scan["expected"] is not None):
        (bad if scan["dice"] < usual[scan["site"]] - 0.1 else good).append(scan["expected"])
    if not bad:
        return "no mask is bad"
    area = mannwhitneyu(good, bad).statistic / len(good) / len(bad)
    return f"{area:.3f} ({len(bad)} bad of {len(bad) + len(good)})"


def _false_alarms(own: Sequence[Figures]) -> str:
    """Draws a long stream from each site's own verdicts."""
    random, rates = np.random.default_rng(0), []
    for site in dict.fromkeys(scan["site"] for scan in own):
        flags = [scan["verdict"] != "ok" for scan in own if scan["site"] == site]
        rates.append(
            f"{site} {1000 * len(drifts(random.choice(flags, QUIET_SCANS))) / QUIET_SCANS:.2f}"
        )
    return ", ".join(rates)
