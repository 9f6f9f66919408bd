"""Getting a pretrained language model: from Hugging Face or from a folder.

No code of a repository is fetched or run.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers

from explorer.data import hub
from explorer.engine.runtime import devices
from explorer.errors import NotEnoughMemory, UserError, first_few, is_out_of_memory
from explorer.pieces.task_kinds import HUGGING_FACE
from explorer.steps import Steps, progress_span
from explorer.tasks.text.language_model import LanguageModel, with_adapter
from explorer.user_files import model_folders

# A weight that learns is held in float32 by the original model and by a run, with a gradient, two of Adam's moments and
# a byte for the sketch of its path. A frozen one is shared.
BYTES_IF_LEARNING, BYTES_IF_FROZEN = 21, 4
USUAL_RANK = 8
_FORMATS = (r"model(-.*)?\.safetensors", r"pytorch_model(-.*)?\.bin")  # of weights, the preferred first


class Pretrained(NamedTuple):
    folder: Path
    source: str
    config: Any
    tokenizer: Any


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise
        if "trust_remote_code" in str(error):
            raise UserError(
                f"{name} needs code of its own, which is never run. Choose a model that transformers has."
            ) from error
        cause = " ".join(str(error).split())[:250]
        raise UserError(
            f"{name} cannot be loaded as a causal language model. {type(error).__name__}: {cause}"
        ) from error


def _bytes_needed(model: LanguageModel) -> int:
    return sum(
        parameter.numel() * (BYTES_IF_LEARNING if parameter.requires_grad else BYTES_IF_FROZEN)
        for parameter in model.module.parameters()
    )


def refuse_what_will_not_fit(name: str, config: Any, lora: int | None, device: torch.device) -> None:
    """Count the weights of a model that has no memory yet."""

    def needed(rank: int | None) -> int:
        with torch.device("meta"):
            return _bytes_needed(
                with_adapter(transformers.AutoModelForCausalLM.from_config(config, trust_remote_code=False), rank, 0)
            )

    room = devices.free_memory(device) - devices.activation_budget(device)
    if (asked := needed(lora)) <= room:
        return
    whole, adapted = (max(0, room) // size // 10**6 for size in (BYTES_IF_LEARNING, BYTES_IF_FROZEN + 1))
    way_out = f"About {whole:,} million weights would fit whole, or {adapted:,} million with --lora {USUAL_RANK}."
    if (smaller := needed(USUAL_RANK)) <= room:
        way_out = f"It would fit with --lora {USUAL_RANK}, in {smaller / 1e9:.1f} GB."
    raise NotEnoughMemory(
        f"Unlearning {name} needs about {asked / 1e9:.1f} GB, and there is room for {max(0, room) / 1e9:.1f} "
        f"GB. {way_out}"
    )


def _is_whole(folder: Path) -> bool:
    """Weights are downloaded last, so a folder that has all of them has the rest."""
    indices = [json.loads(path.read_bytes())["weight_map"].values() for path in folder.glob("*.index.json")]
    choices = [["model.safetensors"], ["pytorch_model.bin"], *indices]
    return any(folder.glob("tokenizer*")) and any(all((folder / file).is_file() for file in files) for files in choices)


def _download(repository: str, files: list[str]) -> Steps[Path]:
    for index, file in enumerate(files):
        path = yield from progress_span(
            hub.download(repository, file), "download", index / len(files), (index + 1) / len(files)
        )
    return path.parent


def fetch(model: str, lora: int | None, device: torch.device) -> Steps[Pretrained]:
    """Return a model's files. One that cannot be used is refused before its weights are downloaded."""
    name, own, weights = model.removeprefix(HUGGING_FACE), model_folders.unchanged_path_of(model), list[str]()
    folder = own or next(filter(_is_whole, hub.cached_snapshots(name, "model")), None)
    if folder is None:
        files = [file for file in (yield from hub.files_of(name, "model")) if re.fullmatch(model_folders.FILES, file)]
        by_format = ([file for file in files if re.fullmatch(pattern, file)] for pattern in _FORMATS)
        weights = next(filter(None, by_format), [])
        if not weights or "config.json" not in files:
            raise UserError(f"{name} has no model of transformers: that takes config.json, and weights for PyTorch.")
        folder = yield from _download(name, [file for file in files if not file.endswith((".safetensors", ".bin"))])
    with _loading(name):
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        refuse_what_will_not_fit(name, config, lora, device)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise UserError(f"{name} has no tokenizer's files. Save the tokenizer beside the model.")
    if weights:
        yield from _download(name, weights)
    return Pretrained(folder, f"the folder {name}" if own else f"{name} ({folder.name[:12]})", config, tokenizer)


def load(pretrained: Pretrained) -> Any:
    transformers.logging.disable_progress_bar()
    with _loading(pretrained.source):
        module, report = transformers.AutoModelForCausalLM.from_pretrained(
            pretrained.folder, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
        )
    if missing := sorted(report["missing_keys"]):
        raise UserError(
            f"The weights of {pretrained.source} lack {first_few(missing, 3)}, so it is no trained causal "
            "language model."
        )
    return module
