import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from locum.audit.ledger import Ledger
from locum.imaging.coding import Coding
from locum.imaging.pieces import in_one_piece, prune
from tests.making import read, scenario_file, write

SPACING = (1, 1, 1)


def squares(*corners, size=8, label=1):
    mask = np.zeros((1, 64, 64), np.uint8)
    for top, left in corners:
        mask[0, top : top + size, left : left + size] = label
    return mask


def test_a_far_piece_goes_and_a_near_one_and_other_labels_stay():
    kept = squares((2, 2), size=12) + squares((16, 2), size=3) + squares((50, 2), (2, 50), label=2)
    mask = kept + squares((50, 50), size=4)
    prune(mask, Coding(2), [1], SPACING)
    assert np.array_equal(mask, kept)


def test_a_large_part_beyond_a_gap_stays():
    mask = squares((2, 2), size=12) + squares((50, 50))
    pruned = mask.copy()
    prune(pruned, Coding(2), [1], SPACING)
    assert np.array_equal(pruned, mask)


@given(st.integers(0, 1000), st.sampled_from([0.5, 2, 10]))
def test_pruning_only_takes_away_and_only_once(seed, step):
    original = (np.random.default_rng(seed).random((4, 40, 40)) < 0.004).astype(np.uint8)
    once = original.copy()
    prune(once, Coding(2), [1], [step] * 3)
    twice = once.copy()
    prune(twice, Coding(2), [1], [step] * 3)
    assert once.any() and (once <= original).all() and np.array_equal(once, twice)


@pytest.mark.parametrize(("whole", "split", "found"), [(12, 0, (1,)), (11, 1, ()), (5, 0, ())])
def test_one_piece_needs_enough_masks_and_next_to_no_exception(whole, split, found):
    masks = [squares((2, 2))] * whole + [squares((2, 2), (50, 50))] * split
    assert in_one_piece(masks, Coding(2), [1, 2], SPACING) == found


def test_a_speck_on_a_coarse_grid_is_a_piece_of_the_mask_as_drawn():
    masks = [squares((2, 2)) + squares((50, 50), size=2)] * 10
    assert in_one_piece(masks, Coding(2), [1], SPACING) == (1,)
    assert in_one_piece(masks, Coding(2), [1], SPACING, coarseness=16) == ()


@pytest.mark.slow
def test_each_site_prunes_by_its_own_masks_and_the_version_records_it(locum, tmp_path):
    def scan(path, mask, seed):
        noise = np.random.default_rng(seed).normal(60, 8, mask.shape)
        return write(path, (noise + 100 * mask)[0].astype(np.uint8))

    speck = squares((50, 50), size=4)
    for name, others in (("single", 0), ("double", 1)):
        for case in range(20):
            mask = squares((2 + case % 5, 2 + case // 5), size=12) + others * speck
            scan(tmp_path / name / f"images/{case}.png", mask, [others, case])
            write(tmp_path / name / f"labels/{case}.png", mask[0])
    sites = [{"name": name, "data": name} for name in ("double", "single")]
    run, keys = tmp_path / "run", {"gate": False, "method": {"name": "adapters", "rate": 0.01}}
    locum("run", scenario_file(tmp_path, sites, **keys, training={"steps": 80}), "--out", run)
    assert Ledger.open(run).state.versions[2].one_piece == {"double": (), "single": (1,)}

    image = scan(tmp_path / "new.png", squares((4, 4), size=12) + speck, 0)
    for site, pieces in (("double", 2), ("single", 1)):
        locum("predict", run, image, "--site", site, "--out", tmp_path / f"for-{site}")
        (path,) = (tmp_path / f"for-{site}").glob("*.png")
        mask = read(path) > 0
        assert int(mask[:32].any()) + int(mask[32:].any()) == pieces

    keys |= {"start_from": "run", "training": {"steps": 2}}
    later = scenario_file(tmp_path, [{"name": "third", "data": "double"}], **keys)
    locum("run", later, "--out", tmp_path / "later")
    found = Ledger.open(tmp_path / "later").state.versions[1].one_piece
    assert found == {"double": (), "single": (1,), "third": ()}
