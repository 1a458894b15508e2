from dataclasses import replace

import pytest

from locum.audit.study import PairedTest
from locum.views.comparison import Outcome, summarise


def outcomes(entrant, test, validation=0.5):
    return [
        Outcome(
            entrant,
            entrant.split()[0],
            ("a",),
            seed,
            "",
            {"final_dice": dice, "validation_dice": validation},
        )
        for seed, dice in enumerate(test)
    ]


def test_settings_are_chosen_on_validation_and_methods_compared_in_pairs():
    rows, pairs = summarise(
        [
            *outcomes("ewc lucky", [0.99, 0.99, 0.99], validation=0.4),
            *outcomes("ewc honest", [0.52, 0.71, 0.93]),
            *outcomes("plain", [0.5, 0.7, 0.9]),
            *outcomes("noisy", [0.6, 0.6, 0.84]),
        ],
        [
            PairedTest(
                first="ewc honest", second="plain", patients=9, interval=(0.01, 0.03), p=0.04
            ),
            PairedTest(
                first="ewc honest", second="noisy", patients=9, interval=(0.01, 0.07), p=0.06
            ),
        ],
    )
    assert [(row.entrant, row.chosen) for row in rows][:2] == [
        ("ewc lucky", False),
        ("ewc honest", True),
    ]
    plain = rows[2].figures["final_dice"]
    assert (plain.mean, plain.deviation) == pytest.approx((0.7, 0.2))
    assert [(pair.second, pair.verdict) for pair in pairs] == [
        ("plain", "better"),
        ("noisy", "tie"),
        ("noisy", None),
    ]
    assert (pairs[0].difference.mean, pairs[0].difference.deviation) == pytest.approx((0.02, 0.01))


def test_one_pair_gives_no_verdict():
    _, (pair,) = summarise([*outcomes("x", [0.9]), *outcomes("y", [0.1])])
    assert pair.verdict is None


def test_orders_of_one_seed_give_no_spread():
    runs = [replace(run, seed=0, order=(str(run.seed),)) for run in outcomes("x", [0.9, 0.8, 0.7])]
    (row,), _ = summarise(runs)
    assert row.figures["final_dice"].deviation is None
