import numpy as np
import pytest
from flwr.app import ConfigRecord, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

from locum.methods.scenario import load
from locum.scenario.simulation import Scanner
from locum.sim.grid import run_locally
from locum.sim.phantoms.cardiac import cardiac_phantom
from locum.sim.phantoms.thorax import thoracic_phantom
from locum.sim.preflight import preflight
from locum.sim.scanners import scan_with
from tests.making import blob, paired_site, read, scenario_file


def test_the_two_sides_share_no_object():
    server, client, seen = ServerApp(), ClientApp(), {}

    @client.query()
    def tamper(message, context):
        message.content["a"]["n"] = 2
        seen["at the site"] = message.content
        return Message(message.content, reply_to=message)

    @server.main()
    def ask(grid, context):
        seen["sent"] = RecordDict({"a": ConfigRecord({"n": 1})})
        (reply,) = grid.send_and_receive([Message(seen["sent"], *grid.get_node_ids(), "query")])
        seen["at the site"]["a"]["n"] = 3
        seen["received"] = reply.content

    run_locally(server, client, 1, {})
    assert (seen["sent"]["a"]["n"], seen["received"]["a"]["n"]) == (1, 2)


def test_phantoms_are_seeded_varied_and_have_the_right_ventricle_on_the_right():
    masks = [cardiac_phantom(np.random.default_rng(seed))[1] for seed in (0, *range(8))]
    assert np.array_equal(masks[0], masks[1])
    cavities = [np.count_nonzero(mask == 1) for mask in masks]
    assert max(cavities) > 1.5 * min(cavities)
    for mask in masks:
        assert np.argwhere(mask == 3)[:, 2].mean() < np.argwhere(mask == 1)[:, 2].mean()


def scanned(image, **effects):
    return scan_with(Scanner(**effects), image, np.random.default_rng(0))


@pytest.mark.parametrize("shape", [(1, 12, 20, 24), (3, 1, 20, 24)])
def test_each_effect_does_what_it_says_on_any_image(shape):
    image = np.random.default_rng(1).uniform(0, 1000, shape).astype(np.float32)
    assert np.allclose(scanned(image, contrast=[1, 0]), 1000 - image, atol=25)
    assert (scanned(image, noise=0.05) - image).std() == pytest.approx(50, rel=0.1)
    bright = image > 400
    gains = np.log(scanned(image, bias=0.2)[bright] / image[bright])
    assert gains.std() == pytest.approx(0.2, rel=0.15)
    axis = 1 if shape[1] > 1 else 2
    thick = scanned(image, thickness=3)
    assert np.diff(thick, axis=axis).std() < 0.5 * np.diff(thick, axis=3).std()


def test_shares_divide_patients_and_do_not_depend_on_the_training_seed(tmp_path):
    root = paired_site(tmp_path / "real", 20, values=[7])
    (root / "who.csv").write_text(
        "case,patient\n" + "".join(f"case{i},{i // 2}\n" for i in range(20))
    )
    shared = {"data": root, "patient": root / "who.csv"}
    sites = [
        {
            "name": f"s{part}",
            **shared,
            "simulate": {"share": f"{part}/3", "scanner": {"noise": 0.1}},
        }
        for part in (1, 2, 3)
    ]
    found, again = (
        preflight(
            load(scenario_file(tmp_path, sites, seed=seed)), tmp_path / f"run{seed}"
        ).inventories
        for seed in (0, 1)
    )
    numbers = [
        {int(item.case.name[4:]) for item in inventory.items} for inventory in found.values()
    ]
    assert sorted(number for share in numbers for number in share) == list(range(20))
    assert all(number ^ 1 in share for share in numbers for number in share)
    assert [inventory.digest for inventory in found.values()] == [
        inventory.digest for inventory in again.values()
    ]
    case = found["s1"].items[0].case
    assert np.array_equal(read(*case.masks), blob(int(case.name[4:]))[1])


def test_a_chest_phantom_has_five_organs_in_their_places():
    for seed in range(5):
        image, mask, _ = thoracic_phantom(np.random.default_rng(seed))
        cord, right, left, heart, gullet = (
            np.argwhere(mask == label).mean(0) for label in range(1, 6)
        )
        assert right[2] < cord[2] < left[2] and heart[1] < gullet[1] < cord[1]
        assert np.median(image[mask == 2]) < -700 and abs(np.median(image[mask == 4]) - 55) < 30
