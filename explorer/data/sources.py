"""Getting a dataset onto this machine: by download, or from a folder, an archive, arrays or a file of questions."""

import re
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from explorer.data import arrays, datasets, facts, folders, hub, layout, published, question_files
from explorer.data.arrays import MAX_UNPACKED_GB
from explorer.data.datasets import Dataset, Images, Info
from explorer.data.official_order import NOT_OFFICIAL
from explorer.data.questions import Questions
from explorer.errors import UserError, explain
from explorer.records.runs import Run
from explorer.spec import catalog
from explorer.steps import Steps, finish, progress_span

EMBEDDED: dict[str, Callable[[], Dataset]] = {"digits": published.digits, "facts": facts.generate}


def fetch(name: str, revision: str) -> Steps[Dataset]:
    """Return a revision's data, downloading a built-in dataset on first use, or again if its files are gone."""
    if datasets.describe(name, revision).revision == datasets.PUBLISHED and not datasets.present(name, revision):
        download = _download_tofu() if name == "tofu" else _download(name)
        datasets.save(name, EMBEDDED[name]() if name in EMBEDDED else (yield from download), datasets.PUBLISHED)
    return datasets.load(name, revision)


def _shards(files: Iterable[str]) -> tuple[list[str], list[str]]:
    """Return those of a repository's files that hold the training split, and those that hold the test split."""
    parquet = sorted(file for file in files if file.endswith(".parquet"))
    train = [file for file in parquet if PurePosixPath(file).name.startswith("train")]
    test = [file for file in parquet if PurePosixPath(file).name.startswith(("test", "val"))]
    return train, test


def _is_complete(shards: list[str]) -> bool:
    """Return whether these are all the shards of a split, going by names such as train-00000-of-00002."""
    total = re.search(r"-\d+-of-(\d+)", shards[0]) if shards else None
    return total is not None and int(total[1]) == len(shards)


def _cached_files(repository: str, names_file: str | None) -> published.ParquetFiles | None:
    """Return a dataset's files if Hugging Face's cache has all of them, so that no network is needed."""
    for folder in hub.cached_snapshots(repository):
        files = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
        train, test = _shards(files)
        if _is_complete(train) and _is_complete(test) and (names_file is None or names_file in files):
            names = folder / names_file if names_file else None
            return published.ParquetFiles([folder / file for file in train], [folder / file for file in test], names)
    return None


def _downloaded_files(repository: str, names_file: str | None) -> Steps[published.ParquetFiles]:
    train, test = _shards((yield from hub.files_of(repository)))
    if not (train and test):
        raise UserError(f"{repository} has no Parquet files of a training and a test split.")
    wanted = [*train, *test, *([names_file] if names_file else [])]
    paths = {}
    for index, file in enumerate(wanted):
        download = hub.download(repository, file, "dataset")
        paths[file] = yield from progress_span(download, "download", index / len(wanted), (index + 1) / len(wanted))
    names = paths[names_file] if names_file else None
    return published.ParquetFiles([paths[file] for file in train], [paths[file] for file in test], names)


def _download(name: str) -> Steps[Images]:
    repository, names_file = str(catalog.DATASETS[name].repository), catalog.DATASETS[name].names_file
    files = _cached_files(repository, names_file)
    if files is None:
        try:
            files = yield from progress_span(_downloaded_files(repository, names_file), "download", 0, 0.7)
        except UserError as error:
            raise UserError(f"{error} Or use a local copy: data add {name} PATH") from error
    reading = published.parquet(name, files, datasets.describe(name, datasets.PUBLISHED).fingerprint)
    return (yield from progress_span(reading, "download", 0.7, 1))


def _download_tofu() -> Steps[Questions]:
    repository = str(catalog.DATASETS["tofu"].repository)
    needed = [f"{name}.json" for name in question_files.TOFU_FILES]
    snapshots = hub.cached_snapshots(repository)
    whole = (snapshot for snapshot in snapshots if all((snapshot / file).is_file() for file in needed))
    if (folder := next(whole, None)) is None:
        try:
            holdout = {f"{question_files.TOFU_HOLDOUT}.json"}.intersection((yield from hub.files_of(repository)))
            for file in (*holdout, *needed):  # the holdout set first, so that a cache which has the others is whole
                folder = (yield from hub.download(repository, file, "dataset")).parent
        except UserError as error:
            raise UserError(f"{error} Or use a local copy: data add tofu PATH") from error
    assert folder
    return question_files.read_tofu(folder, f"Hugging Face, {repository}")


def _check_size(sizes: Iterable[int]) -> None:
    total = 0
    for count, size in enumerate(sizes):
        total += size
        if total > MAX_UNPACKED_GB * 1e9 or count > folders.MAX_IMAGES:
            raise UserError(
                f"The archive unpacks to more than the limit of {MAX_UNPACKED_GB} GB and {folders.MAX_IMAGES:,} files."
            )


@contextmanager
def _unpacked(name: str, path: Path) -> Iterator[Path]:
    if path.is_dir() or arrays.files_at(path) or path.suffix.lower() in question_files.SUFFIXES:
        yield path
        return
    with datasets.scratch_folder(name) as scratch:
        try:
            if zipfile.is_zipfile(path):
                with zipfile.ZipFile(path, metadata_encoding="utf-8") as zipped:
                    _check_size(member.file_size for member in zipped.infolist())
                    for member in zipped.infolist():  # PowerShell's Compress-Archive writes backslashes
                        member.filename = member.filename.replace("\\", "/")
                    zipped.extractall(scratch, zipped.infolist())
            else:
                with tarfile.open(path) as tarred:
                    _check_size(member.size for member in tarred)
                    tarred.extractall(scratch, filter="data")
        except UnicodeDecodeError as error:
            raise UserError(f"The names in {path.name} are not UTF-8. Unpack it and add the folder.") from error
        except Exception as error:  # each decompressor has errors of its own
            if explain(error):
                raise
            raise UserError(
                f"{path.name} is damaged or encrypted, or is no archive. Give a folder, a whole zip or tar file, "
                "an IDX file, .npz, or questions as .jsonl, .json or .csv."
            ) from error
        yield Path(scratch)


def _read(name: str, folder: Path) -> Steps[Dataset]:
    if name == "tofu" and (folder.is_dir() or folder.name == "full.json"):
        files = [folder] if folder.is_file() else [*folder.glob("full.json"), *folder.glob("*/full.json")]
        return question_files.read_tofu(files[0].parent if files else folder, "TOFU's files")
    if folder.is_file() and folder.suffix.lower() in question_files.SUFFIXES:
        if name in catalog.DATASETS:
            raise UserError(f"'{name}' is the name of a published dataset. Add your questions under another.")
        return question_files.read_own(folder)
    if batches := [*folder.glob("data_batch_1*"), *folder.glob("*/data_batch_1*")]:
        return published.cifar_batches(batches[0])
    files = arrays.files_at(folder)
    root = folder if files else layout.unwrapped(folder)
    if (root / "wnids.txt").exists():
        return (yield from published.tiny_imagenet_folder(root))
    images = arrays.read(files) if files else (yield from folders.read(root))
    if name == "cifar10":
        if tuple(images.classes) != catalog.DATASETS[name].classes:
            raise UserError("These are not CIFAR-10's ten classes. Add them under another name.")
        lossy = "JPEG" in images.source
        images.source += f", {'a lossy re-encode ' if lossy else ''}{NOT_OFFICIAL}"
    return images


def add(name: str, path: Path, tell: Callable[[str], object] = str) -> Steps[tuple[Info, list[str]]]:
    """Register the data at `path` as the current revision of `name`. Also returns what was skipped.

    `tell` is given a sentence on each choice that was made in reading them.
    """
    if name in EMBEDDED or not name.isprintable() or not 0 < len(name) <= 60 or name != name.strip():
        raise UserError("A dataset's name is 1 to 60 printable characters, and 'digits' and 'facts' are taken.")
    with _unpacked(name, path) as folder:
        images = yield from _read(name, folder)
    info = datasets.save(name, images)
    datasets.select(info)
    for note in images.notes:
        tell(note)
    return info, images.skipped


def data_if_here(name: str, revision: str) -> Dataset | None:
    """Return a copy of a dataset, unless that would take a download."""
    return finish(fetch(name, revision)) if name in EMBEDDED or datasets.present(name, revision) else None


def data_of_run(run: Run) -> Dataset | None:
    """Return a run's data, if that very copy is on this machine."""
    name, fingerprint = run.spec.dataset, run.provenance.fingerprint
    if name in EMBEDDED:
        finish(fetch(name, datasets.PUBLISHED))
    for revision in (fingerprint, datasets.PUBLISHED):
        if datasets.present(name, revision) and datasets.describe(name, revision).fingerprint == fingerprint:
            return datasets.load(name, revision)
    return None


def file_names(run: Run) -> list[str]:
    """Return the names of a run's training files, if it has any and they are known here."""
    return data.train_files if (data := data_of_run(run)) else []
