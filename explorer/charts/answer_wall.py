"""What the browser needs to draw a wall of text: each answer as tokens, and their probabilities along each run."""

import base64
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from explorer.analysis.sample_history import SampleHistory
from explorer.charts import pictures, screen, style
from explorer.data.questions import Questions
from explorer.records.keyed import Scores
from explorer.records.runs import collapsed


def _token_lengths(history: SampleHistory) -> dict[int, list[int]]:
    """Return them by row, in the order in which snapshots have their tokens."""
    tracked = history.tracked
    assert tracked.answers
    rows = [*(tracked.samples[position] for position in tracked.followed), *tracked.retain_samples]
    return dict(zip(rows, tracked.answers.token_lengths, strict=True))


def _line(row: int, lengths: Sequence[int], questions: Questions | None, score: float | None) -> dict[str, Any]:
    """Without the text, a token is only its length."""
    line: dict[str, Any] = {"sample": row, "score": None if score is None else f"{score:.3g}", "tokens": lengths}
    if questions:
        asked = questions.train[row]
        tokens = [asked.answer[a:b] for a, b in pairwise(accumulate(lengths, initial=0))]
        line |= {"question": asked.question, "tokens": tokens}
    return line


def _run(label: str, history: SampleHistory, rows: Sequence[int], with_text: bool) -> dict[str, Any]:
    lengths = _token_lengths(history)
    look = style.order_look(history.run.spec.order)
    retained = history.retain_accuracy()
    starts = dict(zip(lengths, accumulate(map(len, lengths.values()), initial=0), strict=False))
    columns = np.concatenate([starts[row] + np.arange(len(lengths[row])) for row in rows])
    places = [list(lengths).index(row) for row in rows]
    tokens = np.array([snapshot.token_probabilities for snapshot in history.snapshots], "u1")[:, columns]
    own = dict(zip(history.tracked.samples, history.visited_at, strict=True))
    forget = [place for place in places if place < len(history.tracked.followed)]
    return {
        "label": label,
        "colour": look.colour,
        "steps": history.steps,
        "tokens": base64.b64encode(tokens.tobytes()).decode(),
        "answers": [np.take(snapshot.true_class_probability, forget).tolist() for snapshot in history.snapshots],
        "retained": retained.round().tolist(),
        "collapsed": collapsed(retained[0], retained, 0).tolist(),
        "visited": screen.numbers([own.get(row, np.nan) for row in rows]),
        "written": [
            {
                "step": snapshot.step,
                "gibberish": [snapshot.gibberish[place] for place in places],
                "texts": [snapshot.generated[place] for place in places] if with_text and snapshot.generated else None,
            }
            for snapshot in history.snapshots
            if snapshot.gibberish
        ],
    }


def wall(
    histories: Mapping[str, SampleHistory], scores: Scores | None, questions: Questions | None, retrained: Sequence[str]
) -> dict[str, Any]:
    """Lines go from the lowest score to the highest in every run, so that one answer stands in one row."""
    every = list(histories.values())
    by_row = dict(zip(scores.samples, scores.values, strict=True)) if scores else {}
    forget = sorted(
        (every[0].tracked.samples[position] for position in pictures.shown(every)), key=lambda row: by_row.get(row, 0)
    )
    retain_rows = [history.tracked.retain_samples for history in every]
    retain = [row for row in retain_rows[0] if all(row in rows for rows in retain_rows)]
    lengths = _token_lengths(every[0])
    answered = dict(zip(lengths, retrained, strict=True)) if questions and len(retrained) == len(lengths) else {}
    return {
        "lines": [
            _line(row, lengths[row], questions, by_row.get(row)) | {"retrained": answered.get(row)}
            for row in (*forget, *retain)
        ],
        "forgetCount": len(forget),
        "runs": [_run(label, history, [*forget, *retain], bool(questions)) for label, history in histories.items()],
    }
