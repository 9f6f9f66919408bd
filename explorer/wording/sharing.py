"""What an import did."""

from explorer.store.bundles import Taken
from explorer.wording.counts import counted


def imported(taken: Taken) -> str:
    known = len(set(taken.ids)) - taken.added
    sentences = [f"Imported {counted([taken.added], 'run')}" + (f"; {known} already here." if known else ".")]
    if taken.renamed:
        sentences.append(f"New ids went to {taken.renamed} of them, since this machine has other results under theirs.")
    return " ".join(sentences)
