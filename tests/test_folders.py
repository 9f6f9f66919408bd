import shutil
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import compare, image_folder, picture

from explorer.data import datasets, pictures, sampling, sources
from explorer.errors import UserError
from explorer.spec import catalog, options
from explorer.tasks import finish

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


@pytest.mark.parametrize("mess", [litter, renamed_splits, decomposed_accents, capital_suffixes, wrapped, zipped])
def test_folders_as_people_have_them_give_the_same_data_as_clean_ones(tmp_path, mess):
    clean, _ = add(image_folder(tmp_path / "clean", CLASSES))
    root = image_folder(tmp_path / "messy", CLASSES)
    assert add(mess(root) or root) == (clean, [])
    assert (clean.classes, clean.train_counts, clean.test_counts) == (list(CLASSES), [10] * 3, [5] * 3)


def test_every_kind_of_image_gives_its_true_pixels(tmp_path):
    colour = picture(0, 0)
    grey, palette = colour.convert("L"), colour.quantize(256)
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
        np.testing.assert_array_equal(pictures.pixels(tmp_path / name, 16), expected.convert("RGB"), name)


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
    assert options.resolve({"dataset": "mine"}).base.id != before.base.id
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
