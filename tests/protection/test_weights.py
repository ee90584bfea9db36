import json

import pytest

from app.protection.patterns import Parser
from app.protection.probe import WEIGHTS
from bench.protection_train import cage_examples, guardian_examples, train


@pytest.mark.parametrize(("name", "examples"), [("guardian", guardian_examples), ("cage", cage_examples)])
def test_the_word_weights_are_what_the_cases_and_phrases_give(name, examples):
    """If this fails after a change to either, run `python -m bench.protection_train`."""
    shipped = json.loads((WEIGHTS / f"{name}-words.json").read_bytes())
    assert shipped["features"] == pytest.approx(train(list(examples(None)))["features"], abs=0.002)


@pytest.mark.parametrize("pattern", ["(a|b", "a|b)", "[a)", "a||b"])
def test_a_malformed_pattern_is_refused(pattern):
    with pytest.raises(ValueError, match="pattern"):
        Parser({}).parse(pattern)
