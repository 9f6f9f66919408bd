"""The built-in datasets in their published layouts, made small, and a local stand-in for Hugging Face.

Its file names, columns, encodings and the key in `dataset_infos.json` are those that public code reads from
uoft-cs/cifar10 and zh-plus/tiny-imagenet. Neither's Parquet files are relied on to name the classes.
"""

import io
import json
import pickle
import shutil
import threading

import huggingface_hub
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import timm
import torch
from safetensors.torch import save
from support import compare, picture, until

from explorer.data import datasets, hub, official_order, sources
from explorer.errors import UserError
from explorer.spec import catalog
from explorer.steps import finish

CIFAR = list(catalog.DATASETS["cifar10"].classes)
WNIDS = ["n01443537", "n01629819"]


def parquet(column, classes, side, indices, encoding):
    return parquet_of_rows(column, [(label, index) for index in indices for label in range(classes)], side, encoding)


def parquet_of_rows(column, rows, side, encoding):
    cells = []
    for label, index in rows:
        image = picture(label, index, side)
        (image.convert("L") if (encoding, index) == ("jpeg", 1) else image).save(file := io.BytesIO(), encoding)
        cells.append({"bytes": file.getvalue(), "path": None})
    image = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    pq.write_table(
        pa.table({column: pa.array(cells, image), "label": [label for label, _ in rows]}), file := io.BytesIO()
    )
    return file.getvalue()


def repositories():
    features = {"image": {"decode": True, "_type": "Image"}, "label": {"names": WNIDS, "_type": "ClassLabel"}}
    both = {".gitattributes": b"*.parquet filter=lfs", "README.md": b"about"}
    return {
        "datasets/uoft-cs/cifar10": both
        | {
            "plain_text/train-00000-of-00001.parquet": parquet("img", 10, 32, [0, 1, 2], "png"),
            "plain_text/test-00000-of-00001.parquet": parquet("img", 10, 32, [3], "png"),
        },
        "datasets/zh-plus/tiny-imagenet": both
        | {
            "classes.py": b"i2d = {}",
            "dataset_infos.json": json.dumps({"Maysee--tiny-imagenet": {"features": features}}).encode(),
            "data/train-00000-of-00001-1359597a978bc4fa.parquet": parquet("image", 2, 64, [0, 1, 2], "jpeg"),
            "data/valid-00000-of-00001-70d52db3c749a935.parquet": parquet("image", 2, 64, [3], "jpeg"),
        },
    }


@pytest.fixture
def server(local_hub):
    local_hub.files = repositories()
    return local_hub


def test_cifar10_downloads_on_first_use_with_progress(server):
    fractions = []
    images = finish(sources.fetch("cifar10", "published"), lambda progress: fractions.append(progress.fraction))
    assert fractions == sorted(fractions) and fractions[-1] > 0.7
    assert (images.classes, images.train_labels.tolist(), len(images.test_labels)) == (CIFAR, [*range(10)] * 3, 10)
    np.testing.assert_array_equal(images.train_images[24], picture(4, 2, 32))
    server.files = {}
    assert len(finish(sources.fetch("cifar10", "published")).train_labels) == 30


@pytest.mark.parametrize(("dataset", "name"), [("cifar10", "automobile"), ("tiny-imagenet", "goldfish")])
def test_from_a_download_to_a_finished_comparison(server, dataset, name):
    torch.manual_seed(0)
    server.files["timm/resnet18.a1_in1k"] = {"model.safetensors": save(timm.create_model("resnet18").state_dict())}
    runs = compare(dataset=dataset, model="resnet18")
    assert [(run.status, run.forget_name, run.sizes.forget_train) for run in runs] == [("done", name, 3)] * 3
    assert runs[0].classes == {"cifar10": CIFAR, "tiny-imagenet": ["goldfish", "European fire salamander"]}[dataset]
    assert runs[0].provenance.weights_source.startswith("timm/resnet18.a1_in1k")


@pytest.mark.parametrize("dataset", ["cifar10", "tiny-imagenet"])
def test_a_filled_cache_is_enough_without_any_request(server, dataset):
    """The cache is filled by Hugging Face's own client, and by commit, as its `datasets` library does."""
    repository = catalog.DATASETS[dataset].repository
    for file in server.files[f"datasets/{repository}"]:
        huggingface_hub.hf_hub_download(repository, file, repo_type="dataset", revision="a" * 40)
    server.files["timm/resnet18.a1_in1k"] = {"model.safetensors": b"weights"}
    weights = huggingface_hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    server.requests.clear()
    assert len(finish(sources.fetch(dataset, "published")).test_labels) == {"cifar10": 10, "tiny-imagenet": 2}[dataset]
    assert str(finish(hub.download("timm/resnet18.a1_in1k", "model.safetensors"))) == weights
    assert server.requests == []


def test_a_cache_with_only_some_shards_is_completed(server):
    files = server.files["datasets/uoft-cs/cifar10"]
    shard = files.pop("plain_text/train-00000-of-00001.parquet")
    files |= {f"plain_text/train-0000{index}-of-00002.parquet": shard for index in (0, 1)}
    for file in list(files)[:-1]:
        huggingface_hub.hf_hub_download("uoft-cs/cifar10", file, repo_type="dataset")
    assert len(finish(sources.fetch("cifar10", "published")).train_labels) == 60


def test_a_broken_off_download_keeps_nothing_and_can_be_repeated(server):
    server.broken = True
    with pytest.raises(UserError, match=r"Could not download uoft-cs/cifar10.*data add cifar10 PATH"):
        finish(sources.fetch("cifar10", "published"))
    assert not datasets.present("cifar10", "published")
    server.broken = False
    np.testing.assert_array_equal(finish(sources.fetch("cifar10", "published")).train_images[0], picture(0, 0, 32))


def test_a_cancelled_download_stops(server):
    server.gate.clear()
    download = hub.download("uoft-cs/cifar10", "README.md", "dataset")
    next(download)
    download.close()
    server.gate.set()
    until(lambda: not any(thread.name.startswith("ThreadPoolExecutor") for thread in threading.enumerate()))
    assert huggingface_hub.try_to_load_from_cache("uoft-cs/cifar10", "README.md", repo_type="dataset") is None


@pytest.mark.parametrize("files", [{"README.md": b"x"}, {"train.parquet": b"not parquet", "test.parquet": b"nor this"}])
def test_an_unexpected_layout_names_the_way_out(server, files):
    server.files = {"datasets/uoft-cs/cifar10": files}
    with pytest.raises(UserError, match="data add"):
        finish(sources.fetch("cifar10", "published"))


@pytest.mark.parametrize("binary", [False, True])
def test_the_official_cifar10_archives(tmp_path, binary):
    (folder := tmp_path / "download" / "cifar-10-batches").mkdir(parents=True)
    for index, name in enumerate([*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]):
        rows = np.array([np.asarray(picture(label, index, 32)).transpose(2, 0, 1).flatten() for label in range(10)])
        if binary:
            np.column_stack([np.arange(10, dtype=np.uint8), rows]).tofile(folder / f"{name}.bin")
        else:
            (folder / name).write_bytes(pickle.dumps({"data": rows, "labels": list(range(10))}, protocol=2))
    shutil.make_archive(tmp_path / "cifar", "gztar", folder.parent)
    info, _ = finish(sources.add("cifar10", tmp_path / "cifar.tar.gz"))
    assert (info.source, info.train_counts, info.classes) == ("files in the official layout", [5] * 10, CIFAR)
    np.testing.assert_array_equal(datasets.load("cifar10", info.revision).test_images[7], picture(7, 5, 32))


def test_a_batch_that_is_not_plain_arrays_is_refused(tmp_path):
    (tmp_path / "data_batch_1").write_bytes(pickle.dumps(print))
    with pytest.raises(UserError, match=r"refers to builtins\.print"):
        finish(sources.add("cifar10", tmp_path))


def test_the_official_tiny_imagenet_zip(tmp_path):
    root = tmp_path / "download" / "tiny-imagenet-200"
    for folder in ("val/images", "test/images", *(f"train/{wnid}/images" for wnid in WNIDS)):
        (root / folder).mkdir(parents=True)
    for label, wnid in enumerate(WNIDS):
        picture(label, 0, 64).save(root / f"train/{wnid}/images/{wnid}_0.JPEG")
        picture(label, 1, 64).convert("L").save(root / f"train/{wnid}/images/{wnid}_1.JPEG")
        picture(label, 2, 64).save(root / f"val/images/val_{1 - label}.JPEG")
    (root / "wnids.txt").write_text("\n".join(reversed(WNIDS)))
    (root / "words.txt").write_text(f"{WNIDS[0]}\tgoldfish, Carassius auratus\n{WNIDS[1]}\tsalamander\nn0\tother\n")
    (root / "val/val_annotations.txt").write_text(
        f"val_0.JPEG\t{WNIDS[1]}\t0\t0\t9\t9\nval_1.JPEG\t{WNIDS[0]}\t0\t0\t9\t9\n"
    )
    shutil.make_archive(tmp_path / "tiny", "zip", root.parent)
    info, skipped = finish(sources.add("tiny-imagenet", tmp_path / "tiny.zip"))
    images = datasets.load("tiny-imagenet", info.revision)
    assert (info.classes, info.train_counts, skipped) == (["goldfish", "salamander"], [2, 2], [])
    assert images.test_labels.tolist() == images.test_images.mean((1, 2)).argmax(1).tolist() == [1, 0]


# The first twelve labels of each of the five official training batches.
BATCHES = ["699411278347", "166883460603", "850692836274", "060272124156", "185157438272"]


def serve_cifar10_batches(server, sequence):
    rows = [(int(label), 12 * batch + place) for batch in sequence for place, label in enumerate(BATCHES[batch])]
    server.files["datasets/uoft-cs/cifar10"]["plain_text/train-00000-of-00001.parquet"] = parquet_of_rows(
        "img", rows, 32, "png"
    )
    return rows


def test_a_download_of_cifar10_has_the_rows_of_the_official_files(server):
    serve_cifar10_batches(server, [3, 2, 1, 4, 0])
    images = finish(sources.fetch("cifar10", "published"))
    assert "".join(map(str, images.train_labels)) == "".join(BATCHES) and "not in the official" not in images.source
    np.testing.assert_array_equal(
        images.train_images, [picture(label, row, 32) for row, label in enumerate(images.train_labels)]
    )


def test_a_download_in_an_order_that_is_not_recognized_says_so(server):
    assert "not in the official sample order" in finish(sources.fetch("cifar10", "published")).source


def test_a_stored_copy_in_hugging_faces_order_is_restored_in_that_order(server, monkeypatch):
    rows = serve_cifar10_batches(server, [3, 2, 1, 4, 0])
    with monkeypatch.context() as as_released:
        as_released.setattr(official_order, "cifar10", lambda images: images)
        finish(sources.fetch("cifar10", "published"))
    (datasets.paths("cifar10")[0] / "train_images.npy").unlink()
    assert finish(sources.fetch("cifar10", "published")).train_labels.tolist() == [label for label, _ in rows]


def test_a_download_of_tiny_imagenet_has_the_official_class_numbers(server):
    """The copy calls the slug n13719102, a unit of mass, and so puts it last. Officially it is n01945685."""
    files, features = server.files["datasets/zh-plus/tiny-imagenet"], {"label": {"names": ["n02056570", "n13719102"]}}
    files["dataset_infos.json"] = json.dumps({"Maysee--tiny-imagenet": {"features": features}}).encode()
    images = finish(sources.fetch("tiny-imagenet", "published"))
    assert images.classes == ["slug", "king penguin"]
    assert (images.train_labels.tolist(), images.test_labels.tolist()) == ([0, 0, 0, 1, 1, 1], [1, 0])
    assert images.train_images[0].mean((0, 1)).argmax() == 1  # the tint of the copy's second class
