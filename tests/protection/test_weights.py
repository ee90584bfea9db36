import json

import pytest

from app.protection.patterns import Parser
from app.protection.probe import WEIGHTS
from bench.protection_train import cage_weights, guardian_weights


@pytest.mark.parametrize(("name", "fit"), [("guardian", guardian_weights), ("cage", cage_weights)])
def test_the_cue_weights_are_what_the_cases_and_phrases_give(name, fit):
    """If this fails after a change to either, run `python -m bench.protection_train`."""
    shipped = json.loads((WEIGHTS / f"{name}-cues.json").read_bytes())
    assert shipped["cues"] == pytest.approx(fit(None)["cues"], abs=0.002)


@pytest.mark.parametrize("pattern", ["(a|b", "a|b)", "[a)", "a||b"])
def test_a_malformed_pattern_is_refused(pattern):
    with pytest.raises(ValueError, match="pattern"):
        Parser({}).parse(pattern)
