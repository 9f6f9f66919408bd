"""Images as IDX files and NumPy archives."""

import gzip
import shutil
import struct

import numpy as np
import pytest
from support import command

from explorer.data import datasets, sources
from explorer.errors import UserError
from explorer.steps import finish

X = np.random.RandomState(0).randint(0, 256, (60, 9, 9), np.uint8)
X[0, 0, :2] = 0, 255
Y = np.random.RandomState(1).permutation(np.arange(60) % 12)  # as names, class 10 would sort before class 2
PARTS = {"train": slice(0, 48), "t10k": slice(48, 60)}


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()


def write_idx(folder, prefix="", suffix=".gz", pack=gzip.compress, dot="-"):
    folder.mkdir(exist_ok=True, parents=True)
    for split, rows in PARTS.items():
        (folder / f"{prefix}{split}-images{dot}idx3-ubyte{suffix}").write_bytes(pack(idx(X[rows])))
        (folder / f"{prefix}{split}-labels{dot}idx1-ubyte{suffix}").write_bytes(pack(idx(Y[rows])))
    return folder


def added(path):
    info, _ = finish(sources.add("mine", path))
    return datasets.load("mine", info.revision)


def assert_is_the_data(images):
    assert images.classes == list(map(str, range(12)))
    assert (
        np.array_equal(np.concatenate([images.train_labels, images.test_labels]), Y) and len(images.test_labels) == 12
    )
    assert np.array_equal(np.concatenate([images.train_images, images.test_images]), X[..., None].repeat(3, 3))


def test_idx_files_keep_their_rows_and_class_numbers_however_they_are_given(tmp_path):
    raw = write_idx(tmp_path / "Fashion" / "raw")
    write_idx(raw, suffix="", pack=bytes)  # as torchvision leaves them
    write_idx(two := tmp_path / "two", "emnist-a-", pack=bytes, dot=".")
    write_idx(two, "emnist-b-")
    archive = tmp_path / shutil.make_archive(str(tmp_path / "all"), "zip", raw.parent)
    for path in (
        raw,
        raw.parent,
        raw / "t10k-labels-idx1-ubyte.gz",
        archive,
        two / "emnist-a-train-images.idx3-ubyte.gz",
    ):
        assert_is_the_data(added(path))
    with pytest.raises(UserError, match="could each be the images"):
        added(two)


@pytest.mark.parametrize(
    ("names", "images", "labels"),
    [
        ("x_train y_train x_test y_test", X, Y),
        ("train_images train_labels test_images test_labels", X[..., None], Y[:, None]),
        ("Xtrain Ytrain Xval Yval", X[:, None] / 255, np.eye(12)[Y]),
        ("trainX trainY testX testY", X.reshape(60, -1).astype(np.int64), Y.astype(float)),
    ],
)
def test_an_archive_gives_the_same_data_in_any_usual_form(tmp_path, names, images, labels):
    arrays = [array[rows] for rows in PARTS.values() for array in (images, labels)]
    np.savez_compressed(tmp_path / "data.npz", **dict(zip(names.split(), arrays, strict=True)))
    assert_is_the_data(added(tmp_path / "data.npz"))


def test_without_a_test_split_the_rows_are_kept_or_it_is_said_that_they_are_not(tmp_path):
    np.savez(tmp_path / "mixed.npz", X, np.arange(60) % 3 + 1)
    images = added(tmp_path / "mixed.npz")
    assert np.array_equal(images.train_images[..., 0], X[:48]) and images.train_labels[:4].tolist() == [1, 2, 3, 1]
    np.savez(tmp_path / "sorted.npz", images=X, labels=np.repeat(["dog", "cat"], 30), notes=[1])
    said = command("data", "add", "pets", tmp_path / "sorted.npz").stdout
    assert "numbered anew" in said and "2 classes: cat, dog" in said and "Skipped the array 'notes'" in said


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": X}, "cannot be paired"),
        ({"x": X, "y": Y[:5]}, "one label for each of 60"),
        ({"x": X, "y": Y - 1}, "whole numbers from 0"),
        ({"x": X, "y": Y * 0}, "only one class"),
        ({"x": X.reshape(60, -1)[:, :80], "y": Y}, "Images are numbers of the shape"),
        ({"x": X * np.nan, "y": Y}, "not finite"),
        ({"x": X, "y": Y.astype(object)}, "holds Python objects"),
        ({"x": X, "y": Y, "classes": ["a", "b"]}, "2 different class names"),
    ],
)
def test_an_archive_that_is_amiss_is_refused_with_the_cause(tmp_path, arrays, message):
    np.savez(tmp_path / "data.npz", **arrays)
    with pytest.raises(UserError, match=message):
        added(tmp_path / "data.npz")
    assert "mine" not in datasets.names()


def test_a_cut_or_huge_idx_file_is_refused(tmp_path):
    file = write_idx(tmp_path / "idx") / "train-images-idx3-ubyte.gz"
    for content, message in (
        (file.read_bytes()[:200], "incomplete"),
        (struct.pack(">HBB3I", 0, 8, 3, *[10**5] * 3), "limit"),
    ):
        file.write_bytes(content)
        with pytest.raises(UserError, match=message):
            added(file)
