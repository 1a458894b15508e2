import pytest
from hypothesis import given
from hypothesis import strategies as st

from locum.clients.scoring import Scored, groups, interval
from locum.imaging.case import Case


def scored(patient, dice, sex=""):
    case = Case("", {}, patient=str(patient), attributes={"sex": sex})
    return Scored(case, {"x": dice}, {}, {})


def test_the_interval_draws_patients_and_not_cases():
    once = [scored(patient, patient / 10) for patient in range(10)]
    low, high = interval(once, ["x"])
    # The mean of 0, 0.1, ... 0.9 has a standard error of 0.0957, and Student's t is 2.262.
    assert (low, high) == pytest.approx((0.45 - 0.217, 0.45 + 0.217), abs=0.01)
    assert interval(once * 9, ["x"]) == (low, high)
    assert interval(once[:5], ["x"]) is not None
    assert interval([*once[:4] * 2, scored(4, None)], ["x"]) is None


@given(st.lists(st.sampled_from(["f", "m", "x", ""]), max_size=40))
def test_no_small_group_is_shown_or_can_be_worked_out(values):
    shown = groups([scored(index, 0.5, sex) for index, sex in enumerate(values)] * 2, "Sex", 5)
    assert all(group.patients == values.count(name) >= 5 for name, group in shown.items())
    hidden = len(values) - sum(group.patients for group in shown.values())
    assert not shown or hidden == 0 or hidden >= 5


def test_groups_have_their_own_mean():
    scores = [
        scored(index, 0.9 if index < 3 else 0.5, "F" if index < 3 else "m") for index in range(7)
    ]
    found = {name: (group.patients, group.dice) for name, group in groups(scores, "sex", 3).items()}
    assert found == {"f": (3, pytest.approx(0.9)), "m": (4, 0.5)}
