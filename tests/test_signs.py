"""The signs that an agent looks at are derived from four endings, and must foretell the others."""

import pytest

import benchlib
from benchlib.report import signs
from benchlib.report.selections import stock


@pytest.fixture(scope="module")
def trials():
    return stock(benchlib.load())


def accuracy(predicted):
    return (predicted["ran"] == predicted["expected"]).mean()


def test_the_signs_foretell_endings_that_were_not_used_to_derive_them(trials):
    predicted = signs.predictions(trials)
    assert len(predicted) > 500 and not set(predicted["ending"]) & set(signs.DERIVED_FROM)
    assert accuracy(predicted) > 0.8


def test_another_agents_signs_and_a_constant_guess_do_much_worse(trials):
    looks, own = signs.looked_at(trials), signs.predictions(trials)
    borrowed = looks.sample(frac=1, random_state=1).set_axis(looks.index)
    constant = max(own["ran"].mean(), 1 - own["ran"].mean())
    assert accuracy(own) - 0.15 > max(accuracy(signs.predictions(trials, borrowed)), constant)


def test_the_derivation_sees_nothing_of_the_other_endings(trials):
    only = trials[trials["ending"].isin(signs.DERIVED_FROM)]
    assert signs.looked_at(only).equals(signs.looked_at(trials))
