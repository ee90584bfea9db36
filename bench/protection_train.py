"""Fits the classifiers in app/protection/weights to the cases in bench/cases/training.

uv run python -m bench.protection_train
"""

import json
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from app.protection.casting import casting_cues
from app.protection.probe import WEIGHTS, Embed
from app.protection.tone import tone
from app.protection.words import STOP, Passage
from bench.protection_cases import default_embed, edits, texts

PENALTY = 1.0
# Embeddings are unit vectors, so without this the penalty would leave them almost no say.
MEANING_SCALE = 2.0


def fit(rows: NDArray[np.float64], labels: NDArray[np.float64]) -> NDArray[np.float64]:
    """Ridge logistic regression by Newton's method, with both classes weighted alike."""
    shares = np.where(labels, 0.5 / labels.mean(), 0.5 / (1 - labels.mean()))
    weights = np.zeros(rows.shape[1])
    for _ in range(12):
        chances = 1 / (1 + np.exp(-rows @ weights))
        slope = rows.T @ (shares * (chances - labels)) + PENALTY * weights
        curvature = (rows.T * shares * chances * (1 - chances)) @ rows + PENALTY * np.eye(len(weights))
        weights -= np.linalg.solve(curvature, slope)
    return weights


def train(
    yes: list[str], no: list[str], cues_of: Callable[[Sequence[str]], set[str]], embed: Embed | None
) -> dict[str, object]:
    if embed:
        yes, no = ([text for text in each if text.isascii()] for each in (yes, no))
    cues = [cues_of(Passage.of(text).words) for text in yes + no]
    names = sorted(set().union(*cues))
    rows = np.array([[1, *(name in found for name in names)] for found in cues], float)
    if embed:
        rows = np.hstack([rows, embed(yes + no) * MEANING_SCALE])
    bias, *weights = fit(rows, np.array([1.0] * len(yes) + [0.0] * len(no)))
    return {
        "bias": round(bias, 3),
        "cues": {name: round(weight, 3) for name, weight in zip(names, weights, strict=False)},
        "meaning": [round(weight * MEANING_SCALE, 3) for weight in weights[len(names) :]],
    }


def sentences(text: str) -> list[str]:
    passage = Passage.of(text)
    return [passage.part(span).text for span in passage.spans(STOP)]


def guardian_sentences(kind: str) -> list[str]:
    """A harmful edit's label carries over to its new sentence only if it has just one."""
    added = [
        [sentence for sentence in sentences(new) if sentence not in sentences(old)]
        for old, new in edits(f"training/guardian-{kind}-edits")
    ]
    from_edits = [each for new in added if kind == "healthy" or len(new) == 1 for each in new]
    return texts(f"training/guardian-{kind}") + from_edits


def tone_cues(words: Sequence[str]) -> set[str]:
    return tone(words).cues


def guardian_weights(embed: Embed | None) -> dict[str, object]:
    return train(guardian_sentences("harmful"), guardian_sentences("healthy"), tone_cues, embed)


def cage_weights(embed: Embed | None) -> dict[str, object]:
    return train(texts("training/cage-roles"), texts("training/cage-ordinary"), casting_cues, embed)


if __name__ == "__main__":
    for name, weights in (("guardian", guardian_weights), ("cage", cage_weights)):
        for kind, model in (("cues", None), ("meaning", default_embed())):
            (WEIGHTS / f"{name}-{kind}.json").write_text(json.dumps(weights(model)) + "\n")
