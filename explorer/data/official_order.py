"""Putting Hugging Face's copies of the built-in datasets into the order of the official files.

People make lists, scores and checkpoints with torchvision or the official folders. In another order, those would
silently mean other images and classes.
"""

from dataclasses import replace

import numpy as np

from explorer.data.datasets import Images

NOT_OFFICIAL = "not in the official sample order"
# The first labels of data_batch_1 to data_batch_5. The copy has the same batches, in another sequence.
CIFAR_BATCH_STARTS = [
    (6, 9, 9, 4, 1, 1, 2, 7, 8, 3),
    (1, 6, 6, 8, 8, 3, 4, 6, 0, 6),
    (8, 5, 0, 6, 9, 2, 8, 3, 6, 2),
    (0, 6, 0, 2, 7, 2, 1, 2, 4, 1),
    (1, 8, 5, 1, 5, 7, 4, 3, 8, 2),
]
# The copy of Tiny ImageNet gives 18 classes the WordNet id of a homonym, and sorts its classes by id.
OFFICIAL_WORDNET_IDS = {
    "n02666347": "n02666196",
    "n03373237": "n02190166",
    "n04465666": "n04465501",
    "n04598010": "n04597913",
    "n07056680": "n04067472",
    "n07646821": "n01855672",
    "n07647870": "n03250847",
    "n07657664": "n07579787",
    "n07975909": "n02206856",
    "n08496334": "n02730930",
    "n08620881": "n03976657",
    "n08742578": "n02085620",
    "n12520864": "n02906734",
    "n13001041": "n07734744",
    "n13652335": "n03804744",
    "n13652994": "n02999410",
    "n13719102": "n01945685",
    "n14991210": "n07747607",
}


def _with_training_rows(images: Images, rows: np.ndarray) -> Images:
    return replace(images, train_images=images.train_images[rows], train_labels=images.train_labels[rows])


def cifar10(images: Images) -> Images:
    """Recognize each training batch by its first labels. Rows in any other order are left, and called so."""
    batches = np.array_split(np.arange(len(images.train_labels)), len(CIFAR_BATCH_STARTS))
    by_start = {tuple(images.train_labels[rows[:10]].tolist()): rows for rows in batches}
    if by_start.keys() != set(CIFAR_BATCH_STARTS):
        return replace(images, source=f"{images.source}, {NOT_OFFICIAL}")
    return _with_training_rows(images, np.concatenate([by_start[start] for start in CIFAR_BATCH_STARTS]))


def tiny_imagenet(images: Images) -> Images:
    """Number the classes by their official ids, which `images.classes` holds afterwards, and sort the rows by class.

    The copy has no file names, so the order within a class cannot be checked.
    """
    ids = [OFFICIAL_WORDNET_IDS.get(wordnet_id, wordnet_id) for wordnet_id in images.classes]
    official_labels = np.argsort(np.argsort(ids))
    renumbered = replace(
        images,
        source=f"{images.source}, with the official class numbers, but perhaps {NOT_OFFICIAL}",
        classes=sorted(ids),
        train_labels=official_labels[images.train_labels],
        test_labels=official_labels[images.test_labels],
    )
    return _with_training_rows(renumbered, np.argsort(renumbered.train_labels, kind="stable"))
