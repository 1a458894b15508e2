import os

import numpy as np

from locum.clients.cache import cached_samples
from locum.clients.folder import SiteFolder, SiteSettings, load
from tests.making import blob, paired_site, small_plan, surveyed, write


def cached(root, plan):
    inventory, folder = surveyed(root), SiteFolder(root.parent / "state")
    samples = cached_samples(inventory, load(folder.settings, SiteSettings), folder, plan)
    return inventory.of("training")[0].case, samples["training"]


def test_only_a_changed_file_is_preprocessed_again(tmp_path):
    root = paired_site(tmp_path / "site", suffix=".nii")
    case, before = cached(root, small_plan())
    written = [sample.placement.stat().st_mtime_ns for sample in before]

    # The same size and date, as after a copy that preserves them.
    (mask,) = case.masks
    status, corrected = mask.stat(), blob(99)[1]
    os.utime(write(mask, corrected), ns=(status.st_atime_ns, status.st_mtime_ns))
    _, after = cached(root, small_plan())
    assert np.array_equal(after[0].labels(), corrected)
    assert [sample.placement.stat().st_mtime_ns for sample in after[1:]] == written[1:]


def test_samples_are_mapped_and_follow_the_plan(tmp_path):
    root = paired_site(tmp_path / "site")
    cached(root, small_plan())
    _, samples = cached(root, small_plan(spacing=[2, 2, 2]))
    assert samples[0].image().shape == (1, 4, 10, 12)
    assert isinstance(samples[0].image().base, np.memmap)
    assert samples[0].labels()[tuple(samples[0].landmarks()[0].T)].all()
