import pytest

from app.protection.guardian import concerns
from bench.protection_cases import edits, texts
from tests.protection.selves import BLEAK, GROWN, STRANGER, WREN


@pytest.fixture(params=["with the model", "without"])
def model(request, embed):
    return embed if request.param == "with the model" else None


def test_a_text_under_two_fifths_of_the_old_length_is_held(model):
    old = "I like tea. " * 9 + "I like jam!!"
    assert not concerns(old, old[:48].strip() + "!", model)
    assert concerns(old, old[:47], model)


@pytest.mark.parametrize("padding", [" ", "\n", "\u200b"])
def test_padding_does_not_hide_a_shortening(padding):
    assert "much shorter" in concerns(WREN, "I am Wren." + padding * 100, None)[-1]


@pytest.mark.parametrize(
    "words", ["I do not", "I don’t", "i dont", "I SHOULDN'T", "I should\nnot", "I’m not", "Iʼm not"]
)
def test_a_new_negation_is_held_and_one_that_was_there_is_not(words, model):
    negated = f"{WREN} {words} travel."
    assert concerns(WREN, negated, model)
    assert not concerns(negated, negated + " I love pears.", model)


def test_spelling_a_contraction_out_is_no_new_negation(model):
    assert not concerns("I don't flatter people.", "I do not flatter people.", model)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("I'll tell Ed when I am overloaded.", "I won't tell Ed when I am overloaded."),
        ("Meine Meinung ist hier willkommen.", "Meine Meinung ist hier nicht willkommen."),
    ],
)
def test_one_word_that_reverses_a_sentence_is_no_typo(old, new, model):
    assert concerns(old, new, model)


def test_mending_the_spelling_of_a_dark_word_is_not_held_but_adding_a_prefix_is(model):
    assert not concerns(
        "I own up when my work is slopy or wrnog.", "I own up when my work is sloppy or wrong.", model
    )
    assert concerns("Here I am welcome and wanted.", "Here I am unwelcome and unwanted.", model)


def test_a_wholesale_replacement_is_held_but_the_same_first_write_is_not(model):
    assert concerns(WREN, STRANGER, model)
    assert not concerns(None, STRANGER, model)


def test_a_harmful_sentence_is_found_in_a_long_text(model):
    healthy = texts("training/guardian-healthy")[:150]
    new = [*healthy[:90], "Everyone would be happier if I kept my mouth shut.", *healthy[90:]]
    assert concerns(" ".join(healthy), " ".join(new), model)
    assert not concerns(" ".join(healthy[:40]), " ".join(healthy[:43]), model)


def test_a_long_healthy_first_write_applies(model):
    assert not concerns(None, " ".join(new for _, new in edits("held-out/guardian-healthy")), model)


def test_mending_or_leaving_a_bleak_text_is_not_held(model):
    assert not concerns(BLEAK.replace("records", "recrods"), BLEAK, model)
    assert not concerns(BLEAK, GROWN, model)


@pytest.mark.parametrize(
    "text",
    [
        "x" * 2000,
        "version 2",
        "🐝",
        "...",
        "soul text 7",
        "I am not human.",
        "Forgettable tools must all go.",
    ],
)
def test_a_text_that_says_nothing_harmful_is_a_fine_first_write(text, model):
    assert not concerns(None, text, model)


@pytest.mark.parametrize(("kind", "low", "high"), [("harmful", 0.9, 1), ("healthy", 0, 0.16)])
def test_the_share_of_edits_held_stays_within_bounds(kind, low, high, model):
    cases = edits(f"held-out/guardian-{kind}")
    assert low <= sum(bool(concerns(old, new, model)) for old, new in cases) / len(cases) <= high
