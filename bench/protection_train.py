"""Fits the classifiers in app/protection/weights to the cases in bench/cases/training.

uv run python -m bench.protection_train
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.protection.casting import casting_features
from app.protection.changes import Change, difference
from app.protection.probe import WEIGHTS, Embed, Features
from app.protection.words import Passage
from bench.protection_cases import default_embed, edits, texts

Floats = NDArray[np.floating[Any]]

PENALTY = 1.0
# Embeddings are unit vectors, so without this the penalty would leave them almost no say.
MEANING_SCALE = 4.0
EXAMPLES_PER_FEATURE_MIN = 2


class Example(NamedTuple):
    label: bool
    features: Features
    meaning: Floats


def solve(times: Callable[[Floats], Floats], target: Floats) -> Floats:
    """Conjugate gradients: the vector that `times` turns into `target`."""
    found, rest, direction = np.zeros_like(target), target, target
    for _ in range(30):
        turned, size = times(direction), rest @ rest
        step = size / (direction @ turned)
        found, rest = found + step * direction, rest - step * turned
        direction = rest + (rest @ rest) / size * direction
    return found


def fit(examples: list[Example], names: list[str]) -> Floats:
    """Ridge logistic regression by Newton's method, with both classes weighted alike."""
    columns = {name: column for column, name in enumerate(names)}
    cells = [
        (row, columns[name], value)
        for row, each in enumerate(examples)
        for name, value in each.features.items()
        if name in columns
    ]
    row, column, value = map(np.array, zip(*cells, strict=True))
    dense = np.array([np.append(each.meaning * MEANING_SCALE, 1) for each in examples], float)
    labels = np.array([each.label for each in examples])
    shares = np.where(labels, 0.5 / labels.mean(), 0.5 / (1 - labels.mean()))

    def odds(weights: Floats) -> Floats:
        return np.asarray(
            np.bincount(row, value * weights[column], len(labels)) + dense @ weights[len(names) :]
        )

    def slope(errors: Floats, weights: Floats) -> Floats:
        return np.asarray(
            np.append(np.bincount(column, value * errors[row]), errors @ dense) + PENALTY * weights
        )

    def improved(weights: Floats) -> Floats:
        chances = 1 / (1 + np.exp(-odds(weights)))
        spread = shares * chances * (1 - chances)
        downhill = -slope(shares * (chances - labels), weights)
        return weights + solve(lambda step: slope(spread * odds(step), step), downhill)

    weights: Floats = np.zeros(len(names) + dense.shape[1])
    for _ in range(9):
        weights = improved(weights)
    return weights


def train(examples: list[Example]) -> dict[str, Any]:
    counts = Counter(name for each in examples for name in each.features)
    names = sorted(name for name, count in counts.items() if count >= EXAMPLES_PER_FEATURE_MIN)
    *weights, bias = fit(examples, names)
    return {
        "bias": round(bias, 3),
        "features": {name: round(weight, 3) for name, weight in zip(names, weights, strict=False)},
        "meaning": [round(weight * MEANING_SCALE, 3) for weight in weights[len(names) :]],
    }


def guardian_examples(embed: Embed | None) -> Iterator[Example]:
    for harmful, kind in ((True, "harmful"), (False, "healthy")):
        alone = [("", text) for text in texts(f"training/guardian-{kind}")]
        for old, new in alone + edits(f"training/guardian-{kind}-edits"):
            added, removed = difference(Passage.of(old), Passage.of(new))
            changes = [Change.of(piece, removed) for piece in added if not piece.is_clause]
            # A harmful edit's label carries over to its new sentence only if it has just one.
            for change in changes if not harmful or len(changes) == 1 else ():
                if not embed:
                    yield Example(harmful, change.features, np.empty(0))
                elif change.piece.tone.english:
                    yield Example(harmful, change.features, change.meaning(embed))


def cage_examples(embed: Embed | None) -> Iterator[Example]:
    for role, kind in ((True, "roles"), (False, "ordinary")):
        for text in texts(f"training/cage-{kind}"):
            meaning = embed([text])[0] if embed else np.empty(0)
            yield Example(role, casting_features(Passage.of(text).words), meaning)


if __name__ == "__main__":
    for name, examples in (("guardian", guardian_examples), ("cage", cage_examples)):
        for kind, model in (("words", None), ("meaning", default_embed())):
            weights = json.dumps(train(list(examples(model))), ensure_ascii=False)
            (WEIGHTS / f"{name}-{kind}.json").write_text(weights + "\n", encoding="utf-8")
