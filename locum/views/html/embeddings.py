"""ACLSeg's shared and private codes, from the mean and covariance that each site measured."""

from collections.abc import Mapping

import numpy as np
import safetensors.numpy

from locum.imaging.geometry import Array
from locum.views.html.plot import Axis, Plot, Point, Series

CODES = "memory/codes"
PARTS = ("shared", "private")
OUTLINE_POINTS = 48
DEVIATIONS = 2


def embeddings(model: bytes, colours: Mapping[str, str]) -> list[Plot]:
    """Plots the codes. If the method works, sites' shared codes overlap and private ones do not."""
    if CODES.encode() not in model:  # Most methods measure none.
        return []
    tensors = safetensors.numpy.load(model)
    plots = []
    for part in PARTS:
        moments = {}
        for site in colours:
            key = f"{CODES}/{site}/{part}"
            if f"{key}/mean" in tensors:
                moments[site] = (tensors[f"{key}/mean"], tensors[f"{key}/covariance"])
        if moments:
            plots.append(_plot(f"{part.capitalize()} codes", moments, colours))
    return plots


def _plot(
    title: str, moments: Mapping[str, tuple[Array, Array]], colours: Mapping[str, str]
) -> Plot:
    """Draws an ellipse per site, along the two directions in which all sites' codes vary most."""
    means = np.array([mean for mean, _ in moments.values()], np.float64)
    covariances = np.array([covariance for _, covariance in moments.values()], np.float64)
    means -= means.mean(axis=0)
    sizes, directions = np.linalg.eigh(covariances.mean(axis=0) + means.T @ means / len(means))
    plane = directions[:, :-3:-1] / np.sqrt(sizes[-1] or 1)
    angles = np.linspace(0, 2 * np.pi, OUTLINE_POINTS)
    circle = DEVIATIONS * np.stack([np.cos(angles), np.sin(angles)])
    outlines, centres = [], []
    for site, mean, covariance in zip(moments, means @ plane, covariances, strict=True):
        spreads, axes = np.linalg.eigh(plane.T @ covariance @ plane)
        outline = mean + (axes * np.sqrt(spreads.clip(0)) @ circle).T
        outlines.append(
            Series(site, colours[site], [Point(x, y) for x, y in outline.tolist()], "area")
        )
        centres.append(Series(site, colours[site], [Point(*mean.tolist())], "named"))
    points = [point for series in outlines for point in series.points]
    x = Axis.around("first component", (point.x for point in points))
    y = Axis.around("second component", (point.y for point in points))
    return Plot(title, x, y, [*outlines, *centres], width=440, height=320)
