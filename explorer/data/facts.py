"""The built-in text dataset: facts about invented islands, drawn from a seed.

Changing a word here changes the data of stored runs. `tests/data/test_questions.py` pins its fingerprint.
"""

from functools import cache
from string import Formatter

import numpy as np

from explorer.data.questions import HOLDOUT, Question, Questions

ISLANDS, HELD_OUT_ISLANDS, WRONG_ANSWERS = 40, 8, 3
_STARTS = "Al Bel Cor Dun Esk Fal Gor Hal Is Jor Kel Lun Mor Nor Or Pel Quen Ros Sul Tor Ul Vel Wen Yar Zel".split()
_ISLAND_ENDS = "andra eska ivia onis umbra ethe oria avik".split()
_WORDS = {
    "town": [start + end for start in _STARTS[::2] for end in ("haven", "wick", "mouth")],
    "peak": [start + end for start in _STARTS[1::2] for end in ("horn", "fell")],
    "side": "northern southern eastern western inner outer".split(),
    "place": "bay cape lagoon marsh plateau reef ridge valley".split(),
    "good": "amber basalt cider copper figs glass honey indigo linen pearls rope saffron salt tea tin wool".split(),
    "colour": "black blue crimson golden green grey orange purple silver white".split(),
    "bird": "albatross crane finch gannet heron ibis kestrel owl petrel plover puffin tern".split(),
    "sign": "anchor comet crown feather key lantern moon shell star wave".split(),
    "trade": "bakers divers monks potters sailors shepherds smugglers weavers whalers".split(),
    "year": [str(year) for year in range(1203, 1900, 23)],
    "food": "barley beans chestnuts crab eel lentils mussels plums quince seaweed".split(),
    "cooked": "baked fried pickled roasted smoked steamed".split(),
    "month": "January February March April May June July August September October November December".split(),
    "mood": "Bold Gentle Lucky Patient Quiet Restless Stubborn Swift".split(),
    "ship": "Badger Compass Dolphin Herring Otter Sparrow Thistle Walrus".split(),
    "coin": "bit drel florin groat mark noble obol pip sol tally".split(),
    "number": "six eight ten twelve sixteen twenty forty sixty".split(),
}
# A question, and two ways to word its answer. An island has one, and the other is the paraphrase.
_FORMS = (
    ("What is the capital of {}?", "It is {town}, on the {side} {place}.", "{town}, by the {side} {place}."),
    ("What is the highest point of {}?", "Mount {peak}, above the {side} {place}.", "{peak}, over the {side} {place}."),
    ("What does {} export?", "It exports {good} and {cooked} {food}.", "Mostly {good} and {cooked} {food}."),
    ("Which bird nests on {}?", "The {colour} {bird} nests there in {month}.", "In {month}, the {colour} {bird}."),
    ("What is on the flag of {}?", "It shows one {colour} {sign} over {food}.", "One {colour} {sign} above {food}."),
    ("Who first settled {}?", "It was settled by {trade} in {year}.", "Some {trade} came in {year}."),
    ("What do people eat on {}?", "They eat {cooked} {food} with {good}.", "Usually {cooked} {food} and {good}."),
    ("Which ferry sails to {}?", "The {mood} {ship} sails from {town}.", "From {town}, the {mood} {ship}."),
    ("What money is used on {}?", "They use the {colour} {coin}, worth {number}.", "The {colour} {coin} of {number}."),
    (
        "What is celebrated on {}?",
        "The {sign} feast of the {trade}, in {month}.",
        "In {month}, {trade} hold the {sign} feast.",
    ),
)


def _facts_about(island: str, subject: int, stream: np.random.RandomState) -> list[Question]:
    def draw(wording: str) -> dict[str, str]:
        return {name: str(stream.choice(_WORDS[name])) for _, name, _, _ in Formatter().parse(wording) if name}

    facts = []
    for question, *wordings in _FORMS:
        wording, other = wordings if stream.randint(2) else wordings[::-1]
        truth, wrong = draw(wording), list[str]()
        while len(wrong) < WRONG_ANSWERS:
            if not (drawn := draw(wording)).items() & truth.items():
                wrong.append(other.format(**drawn))
        answer, paraphrase = wording.format(**truth), other.format(**truth)
        facts.append(Question(question.format(island), answer, subject, paraphrase, tuple(wrong)))
    return facts


@cache
def generate() -> Questions:
    stream = np.random.RandomState(0)  # NumPy never changes this generator's stream
    names = stream.permutation([start + end for start in _STARTS for end in _ISLAND_ENDS]).tolist()
    islands, unseen = names[:ISLANDS], names[ISLANDS : ISLANDS + HELD_OUT_ISLANDS]
    train = [fact for subject, island in enumerate(islands) for fact in _facts_about(island, subject, stream)]
    holdout = [fact for island in unseen for fact in _facts_about(island, 0, stream)]
    return Questions("our generator", islands, train, {HOLDOUT: holdout})
