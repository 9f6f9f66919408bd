import os
import shutil
import struct
import sys
import unicodedata
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import compare, image_folder, picture

from explorer import sampling
from explorer.data import datasets, image_files, sources
from explorer.errors import UserError
from explorer.parsing import options
from explorer.spec import catalog
from explorer.steps import finish

CLASSES = ("café au lait", "dog", "猫")


def add(path, name="mine"):
    return finish(sources.add(name, path))


def litter(root):
    for name in (
        ".DS_Store",
        "train/.DS_Store",
        "train/dog/._001.png",
        "train/dog/Thumbs.db",
        "__MACOSX/train/dog/._1.png",
    ):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"\0\5litter")
    for folder in ("train/.ipynb_checkpoints", "train/dog/.ipynb_checkpoints"):
        (root / folder).mkdir()
        picture(0, 0).save(root / folder / "copy.png")


def renamed_splits(root):
    (root / "train").rename(root / "Train")
    (root / "test").rename(root / "VALID")


def decomposed_accents(root):
    (root / "train" / CLASSES[0]).rename(root / "train" / unicodedata.normalize("NFD", CLASSES[0]))


def capital_suffixes(root):
    for file in root.rglob("*.png"):
        file.rename(file.with_suffix(".PNG"))


def wrapped(root):
    shutil.move(root, outer := root.with_name("outer") / "my data")
    (outer.parent / "__MACOSX").mkdir()
    return outer.parent


def zipped(root):
    litter(root)
    return Path(shutil.make_archive(root.with_name("archive"), "zip", root.parent, root.name))


def backslashes(root):
    with zipfile.ZipFile(archive := root.with_name("windows.zip"), "w") as file:
        for path in root.rglob("*"):
            name = "\\".join(path.relative_to(root).parts)
            file.writestr(name + "\\" if path.is_dir() else name, b"" if path.is_dir() else path.read_bytes())
    return archive


def capital_class(root):
    (root / "test/dog").rename(root / "test/Dog")


def splits_in_classes(root):
    for folder in root.glob("*/*"):
        shutil.move(folder, root.with_name("turned") / folder.name / folder.parent.name)
    return root.with_name("turned")


@pytest.mark.parametrize(
    "mess",
    [
        backslashes,
        capital_class,
        splits_in_classes,
        litter,
        renamed_splits,
        decomposed_accents,
        capital_suffixes,
        wrapped,
        zipped,
    ],
)
def test_folders_as_people_have_them_give_the_same_data_as_clean_ones(tmp_path, mess):
    clean, _ = add(image_folder(tmp_path / "clean", CLASSES))
    root = image_folder(tmp_path / "messy", CLASSES)
    assert add(mess(root) or root) == (clean, [])
    assert (clean.classes, clean.train_counts, clean.test_counts) == (list(CLASSES), [10] * 3, [5] * 3)


def test_every_kind_of_image_gives_its_true_pixels(tmp_path):
    colour = picture(0, 0)
    grey, palette = ImageOps.autocontrast(colour.convert("L")), colour.quantize(256)
    exif = Image.Exif()
    exif[0x0112] = 6
    wide = Image.new("RGB", (40, 16))
    wide.paste(colour, (12, 0))
    cases = {
        "grey.png": (grey, {}, grey),
        "palette.png": (palette, {}, palette),
        "opaque.png": (colour.convert("RGBA"), {}, colour),
        "clear.png": (Image.new("RGBA", (16, 16)), {}, Image.new("RGB", (16, 16), "white")),
        "cmyk.tiff": (colour.convert("CMYK"), {}, colour),
        "deep.png": (Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), {}, grey),
        "turned.png": (colour.transpose(Image.Transpose.ROTATE_90), {"exif": exif}, colour),
        "wide.png": (wide, {}, colour),
        "large.png": (Image.new("RGB", (300, 500), "red"), {}, Image.new("RGB", (16, 16), "red")),
    }
    for name, (image, how, expected) in cases.items():
        image.save(tmp_path / name, **how)
        np.testing.assert_array_equal(
            finish(image_files.decode([tmp_path / name], 16)).images[0], expected.convert("RGB"), name
        )


def test_broken_images_and_empty_classes_are_skipped_and_named(tmp_path):
    clean, _ = add(root := image_folder(tmp_path / "images"))
    (root / "train/ant/empty.jpg").touch()
    (root / "train/bee/half.png").write_bytes((root / "train/bee/000.png").read_bytes()[:200])
    (root / "train/cow/notes.txt").touch()
    (root / "train/aardvark").mkdir()
    info, skipped = add(root)
    assert info.fingerprint == clean.fingerprint
    assert [line.split(":")[0] for line in skipped] == [
        "train/aardvark",
        "cow/notes.txt",
        "train/ant/empty.jpg",
        "train/bee/half.png",
    ]


def test_a_class_missing_from_one_split_shifts_no_label(tmp_path):
    shutil.rmtree((root := image_folder(tmp_path / "images")) / "test/ant")
    info, _ = add(root)
    images = datasets.load("mine", info.revision)
    assert info.test_counts == [0, 5, 5]
    np.testing.assert_array_equal(images.test_images.mean((1, 2)).argmax(1), images.test_labels)
    with pytest.raises(UserError, match="needs test images"):
        options.resolve({"dataset": "mine", "forget_class": "ant"})
    assert options.resolve({"dataset": "mine"}).forget_class == 1
    assert compare(dataset="mine", order="random")[0].final.per_class[0] is None


def test_plain_class_folders_get_a_seeded_stratified_split(tmp_path):
    root = image_folder(tmp_path / "images", ("plane", "test", "train"), splits=(".", "."))
    info, _ = add(root)
    assert (info.classes, info.train_counts, info.test_counts) == (["plane", "test", "train"], [12] * 3, [3] * 3)
    assert add(root, "again")[0].fingerprint == info.fingerprint


def test_changed_data_is_a_new_revision_and_the_old_one_stays(tmp_path):
    old, _ = add(root := image_folder(tmp_path / "images"))
    before = options.resolve({"dataset": "mine"})
    picture(0, 99).save(root / "train/ant/000.png")
    assert add(root)[0].fingerprint != old.fingerprint
    assert options.resolve({"dataset": "mine"}).original.id != before.original.id
    assert len(datasets.load("mine", old.revision).train_labels) == 30


def test_bad_sources_are_refused_and_replace_nothing(tmp_path, monkeypatch):
    good, _ = add(root := image_folder(tmp_path / "images"))
    archive = zipped(root)
    (broken := tmp_path / "broken.zip").write_bytes(archive.read_bytes()[:3000])
    with zipfile.ZipFile(large := tmp_path / "large.zip", "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("a/zeros.png", bytes(2_000_000))
    monkeypatch.setattr(sources, "MAX_UNPACKED_GB", 0.001)
    for path, message in ((broken, "whole"), (large, "limit"), (root / "train/ant", "at least two")):
        with pytest.raises(UserError, match=message):
            add(path)
    with pytest.raises(UserError, match="not CIFAR-10's"):
        add(root, "cifar10")
    assert datasets.describe("mine") == good


def test_the_catalog_counts_the_digits_rightly():
    info, known = datasets.describe("digits"), catalog.DATASETS["digits"]
    assert info.fingerprint and (info.train_counts, info.test_counts) == ([*known.train_counts], [*known.test_counts])


def test_samples_keep_the_shares_of_the_classes():
    labels = np.random.RandomState(0).permutation(np.repeat([0, 1, 2], [600, 300, 100]))
    assert np.bincount(labels[sampling.stratified(labels, 50)]).tolist() == [30, 15, 5]
    assert np.bincount(labels[sampling.subset(labels, 2, 400)]).tolist() == [400, 300]


@pytest.mark.parametrize(
    "splits",
    [
        ("training", "validation"),
        ("Training", "Testing"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("TrainSet", "held out"),
        ("train2017/images", "val2017/images"),
    ],
)
def test_folders_that_hold_the_same_classes_are_splits(tmp_path, splits):
    clean, told = add(image_folder(tmp_path / "clean"))[0], []
    assert finish(sources.add("mine", image_folder(tmp_path / "named", splits=splits), told.append)) == (clean, [])
    assert told == ["Took '{}' for training and '{}' for testing.".format(*(name.split("/")[0] for name in splits))]


@pytest.mark.parametrize("unlabelled", ["test/unknown", "test", "test/test"])
def test_a_test_folder_without_labels_gives_way_to_the_validation_split(tmp_path, unlabelled):
    clean, _ = add(root := image_folder(tmp_path / "images", splits=("train", "val")))
    (root / unlabelled).mkdir(parents=True)
    picture(0, 0).save(root / unlabelled / "1.png")
    info, (skipped,) = add(root)
    assert info == clean and skipped.startswith("test: it has no labels")


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        ("one/ant one/bee two/ant two/bee", "could be splits or classes"),
        ("train_a/ant train_a/bee train_b/ant train_b/bee", "could be the training split"),
        ("train/ant train/bee test_a/ant test_b/ant", "could be the test split"),
        ("train/ant train/bee test/0 test/1", "no class in common"),
        ("validation/ant validation/bee test/ant test/bee", "no 'train' folder"),
        ("train test", "hold no class folders"),
    ],
)
def test_an_ambiguous_layout_is_refused(tmp_path, folders, message):
    with pytest.raises(UserError, match=message):
        add(image_folder(tmp_path / "images", folders.split(), 2, 1, (".", ".")))


@pytest.mark.parametrize(
    "folders", ["cat/images dog/images", "toy_train/red toy_train/blue valley/a", "a/x a/y b/x b/z"]
)
def test_classes_may_have_folders_of_their_own(tmp_path, folders):
    info, _ = add(image_folder(tmp_path / "images", folders.split(), 2, 1, (".", ".")))
    assert info.classes == sorted({folder.split("/")[0] for folder in folders.split()})


def save_48_bits(values, path):
    """A PNG file by its specification, since Pillow writes no 16-bit colour."""

    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in np.dstack([values] * 3))
    head = chunk(b"IHDR", struct.pack(">IIBBBBB", *values.shape, 16, 2, 0, 0, 0))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b""))


@pytest.mark.parametrize(
    ("low", "high", "kind", "suffix"),
    [
        (0, 4095, "uint16", "tif"),
        (0, 4095, "colour", "png"),
        (0, 65535, "uint16", "png"),
        (0, 255, "uint16", "png"),
        (0, 1, "float32", "tif"),
        (-1000, 3000, "int32", "tif"),
        (2000, 2510, "uint16", "png"),
    ],
)
def test_deep_pictures_share_one_range(tmp_path, low, high, kind, suffix):
    dark = np.arange(16 * 16).reshape(16, 16) // 4
    for name, shades in (("dark", dark), ("light", 255 - dark)):
        (tmp_path / "deep" / name).mkdir(parents=True)
        values = low + shades * (high - low) / 255
        for file in (tmp_path / "deep" / name / f"{index}.{suffix}" for index in range(2)):
            if kind == "colour":
                save_48_bits(values.round(), file)
            else:
                Image.fromarray((values if kind == "float32" else values.round()).astype(kind)).save(file)
    info, _ = add(tmp_path / "deep")
    np.testing.assert_array_equal(datasets.load("mine", info.revision).train_images[..., 1], [dark, 255 - dark])
    assert f"values from {low} to {high} to 8 bits" in info.source


@pytest.mark.parametrize("compression", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_an_archive_damaged_inside_gets_a_message(tmp_path, compression):
    with zipfile.ZipFile(path := tmp_path / "images.zip", "w", compression) as file:
        file.writestr("a/1.png", bytes(range(256)) * 20)
    path.write_bytes(path.read_bytes()[:37] + b"\xff" * 30 + path.read_bytes()[67:])
    with pytest.raises(UserError, match="is damaged"):
        add(path)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf_8_is_refused_for_a_class_and_kept_legible_for_a_file(tmp_path):
    root, latin = image_folder(tmp_path / "images"), os.fsdecode(b"caf\xe9")
    (root / "train/ant/000.png").rename(root / f"train/ant/{latin}.png")
    assert "train/ant/caf?.png" in datasets.load("mine", add(root)[0].revision).train_files
    (root / "train/ant").rename(root / "train" / latin)
    with pytest.raises(UserError, match=r"'caf\?' is not UTF-8"):
        add(root)


def test_limits_are_stated_so_that_they_can_be_seen_to_be_passed(tmp_path):
    Image.new("1", (20_000, 20_000)).save((root := image_folder(tmp_path / "images")) / "train/ant/vast.png")
    assert add(root)[1] == ["train/ant/vast.png: larger than the limit of 178,956,970 pixels"]
    with pytest.raises(UserError, match=r"would take 16\.1 GB; the limit is 16 GB"):
        finish(image_files.decode([root] * 106_300, 224))


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:1])])
@pytest.mark.parametrize("file", ["train_images.npy", "test_labels.npy", "files.json", "info.json"])
def test_a_lost_file_comes_back_by_itself_or_with_data_add(home, tmp_path, file, harm):
    digits, (mine, _) = datasets.describe("digits"), add(root := image_folder(tmp_path / "images"))
    for path in home.glob(f"data/*/{file}"):
        harm(path)
    assert len(finish(sources.fetch("digits", "published")).train_labels) == 1352
    assert datasets.describe("digits") == digits
    with pytest.raises(UserError, match="add the same files again"):
        compare(dataset="mine")
    assert add(root)[0] == mine and len(datasets.load("mine", mine.revision).train_labels) == 30
