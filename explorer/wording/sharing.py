"""What an import did."""

from explorer.store.bundles import ImportResult
from explorer.wording.counts import count_with_noun


def imported(taken: ImportResult) -> str:
    known = len(set(taken.ids)) - taken.added
    sentences = [f"Imported {count_with_noun([taken.added], 'run')}" + (f"; {known} already here." if known else ".")]
    if taken.renamed:
        sentences.append(f"New ids went to {taken.renamed} of them, since this machine has other results under theirs.")
    return " ".join(sentences)
