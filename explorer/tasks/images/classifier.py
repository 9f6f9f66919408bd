"""An image classifier as the engine uses it, with its head and its BatchNorm layers. Ours and users' are alike."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.modules.batchnorm import _BatchNorm

from explorer.engine.models.adapter import BatchesOfPass, Dropout, ModelAdapter, OnDraw, Outputs, make_dropout
from explorer.engine.predictions import Predictions
from explorer.engine.runtime import devices
from explorer.engine.runtime.precision import autocast
from explorer.engine.samples import Samples
from explorer.spec.settings import Settings
from explorer.steps import Steps, Work
from explorer.tasks.images import conv_as_matmul
from explorer.tasks.images.outputs import is_one_logit, tensors_by_path
from explorer.tasks.images.preprocessing import to_grayscale
from explorer.tasks.images.user_loaders import Loader, model_inputs

RECALIBRATION_BATCH_SIZE = 64
FeatureHook = Callable[[Tensor], Tensor | None]  # sees what goes into a head, and may return a replacement


class _GlobalAveragePool(nn.Module):
    """`nn.AdaptiveAvgPool2d(1)`, without the fill and the copy that its backward pass costs in channels-last."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.mean((-2, -1), keepdim=True)


@dataclass(frozen=True, eq=False)
class Classifier(ModelAdapter):
    class_count: int
    head_names: tuple[str, ...]  # the layers that turn features into logits; a distilled model averages two
    # Whether the module is known to work in any memory layout and with other kernels. A user's may call `.view`.
    trusted: bool
    # Where a module returns probabilities, the logits are its head's output or, failing that, their logarithms.
    logits_from: Literal["output", "head", "logarithm"] = "output"
    grayscale: bool = False  # whether the module takes one channel, which is then made from RGB inputs
    output: str = ""  # the path of the logits within what the module returns
    always_frozen: tuple[str, ...] = ()  # the BatchNorm layers that the module's own `train` leaves in evaluation mode

    @property
    def heads(self) -> list[nn.Module]:
        return [self.module.get_submodule(name) for name in self.head_names]

    @property
    def batchnorm_layers(self) -> list[_BatchNorm]:
        """The layers whose running statistics can move."""
        layers = (layer for name, layer in self.module.named_modules() if name not in self.always_frozen)
        return [layer for layer in layers if isinstance(layer, _BatchNorm) and layer.track_running_stats]

    @property
    def adjustments(self) -> list[str]:
        return [] if self.logits_from == "output" else ["its probabilities turned back into logits"]

    def to(self, device: torch.device) -> Self:
        """Move the module, and give a trusted one's convolutions the layout that is fastest on the device."""
        for name, layer in list(super().to(device).module.named_modules()):
            if self.trusted and isinstance(layer, nn.Conv2d):
                layer.weight.data = devices.in_best_layout(layer.weight.data)
            if self.trusted and device.type != "cpu" and type(layer) is nn.AdaptiveAvgPool2d and layer.output_size == 1:
                self.module.set_submodule(name, _GlobalAveragePool())
        return self

    @property
    def has_statistics(self) -> bool:
        return bool(self.batchnorm_layers)

    def updates_statistics(self, settings: Settings) -> bool:
        return settings.batchnorm == "update" and self.has_statistics

    def set_mode(self, update_statistics: bool) -> None:
        super().set_mode(update_statistics)
        for layer in self.batchnorm_layers if update_statistics else ():
            layer.training = True

    def unlearning_mode(self, settings: Settings) -> AbstractContextManager[None]:
        return self.batchnorm_momentum(settings.bn_momentum)

    def recalibrated(self, samples: Samples, precision: str) -> Steps[Self | None]:
        if not self.has_statistics:
            return None
        model, shuffled = self.copy(), np.random.RandomState(0).permutation(len(samples))
        for layer in model.batchnorm_layers:
            layer.reset_running_stats()
        model.set_mode(update_statistics=True)
        with model.batchnorm_momentum(None):
            for rows in np.array_split(shuffled, math.ceil(len(shuffled) / RECALIBRATION_BATCH_SIZE)):
                with torch.no_grad(), autocast(samples.device, precision):
                    model(samples[rows].inputs())
                yield Work(len(rows))
        return model

    def augmented(self, batch: Samples, stream: np.random.Generator) -> Samples:
        """Mirror half of the images."""
        inputs, flip = batch.inputs(), batch.upload(stream.random(len(batch)) < 0.5).view(-1, 1, 1, 1)
        flipped = torch.where(flip, inputs.flip(3), inputs)
        return Samples(flipped, batch.labels, np.arange(len(batch)), devices.in_best_layout)

    def forward(self, batches: Sequence[Samples], dropout: Dropout | None = None) -> list[Outputs]:
        inputs = [batch.inputs() for batch in batches]
        logits = self(torch.cat(inputs) if len(inputs) > 1 else inputs[0], dropout).split(list(map(len, inputs)))
        return [Outputs(own, batch.upload(batch.labels)) for own, batch in zip(logits, batches, strict=True)]

    @contextmanager
    def batchnorm_momentum(self, momentum: float | None) -> Iterator[None]:
        """Use another momentum for the running statistics within a block. None makes them plain averages."""
        with ExitStack() as restore:
            for layer in self.batchnorm_layers:
                restore.callback(setattr, layer, "momentum", layer.momentum)
                layer.momentum = momentum
            yield

    def __call__(self, inputs: Tensor, before_head: FeatureHook | None = None) -> Tensor:
        """Return the logits."""
        if self.grayscale:
            inputs = to_grayscale(inputs)
        head_outputs: list[Tensor] = []
        with ExitStack() as hooks:
            for head in self.heads:
                if before_head:
                    hooks.enter_context(head.register_forward_pre_hook(lambda _, features: before_head(features[0])))
                if self.logits_from == "head":
                    hooks.enter_context(head.register_forward_hook(lambda _, __, output: head_outputs.append(output)))
            output = self.pick_output(self.module(inputs if self.trusted else inputs.contiguous()))
        if self.logits_from == "logarithm":
            return output.clamp_min(torch.finfo(output.dtype).tiny).log()
        output = head_outputs[-1].flatten(1) if head_outputs else output
        # Against a logit of 0 for the first class, the softmax is the sigmoid, and the cross-entropy is the binary one.
        return F.pad(output.reshape(-1, 1), (1, 0)) if is_one_logit(output) else output

    def pick_output(self, returned: object) -> Tensor:
        return tensors_by_path(returned)[self.output]

    def logits_and_features(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the logits, and what went into each head."""
        features: list[Tensor] = []
        logits = self(inputs, before_head=features.append)
        return logits, features[-len(self.head_names) :]

    def predict(self, batch: Samples, features: bool = False, plain_kernels: bool = False) -> Predictions:
        use_matmul = self.trusted and not plain_kernels and conv_as_matmul.is_faster(self.module, self.device)
        with torch.no_grad(), conv_as_matmul.ConvAsMatmul() if use_matmul else nullcontext():
            logits, head_inputs = self.logits_and_features(batch.inputs())
        joined = torch.cat([head_input.flatten(1) for head_input in head_inputs], 1) if features else None
        return predictions_from_logits(logits, batch.labels, joined)

    def dropout_passes(self, batch: Samples, passes: int, rate: float, seed: int) -> tuple[Tensor, Predictions]:
        """Each sample has its own stream of masks. The trunk usually runs once."""
        heads, inputs = self.heads, batch.inputs()

        def apply_heads(features: Iterable[Tensor]) -> Tensor:
            return torch.stack([head(inputs) for head, inputs in zip(heads, features, strict=True)]).mean(0)

        def once_per_pass(row: Tensor) -> Tensor:
            return row.expand(passes, *row.shape)

        logits, features = self.logits_and_features(inputs)
        dropouts = [make_dropout(rate, seed, sample) for sample in batch.ids.tolist()]
        if torch.equal(apply_heads(features), logits):
            by_sample = [
                apply_heads(dropout(once_per_pass(part[row])) for part in features)
                for row, dropout in enumerate(dropouts)
            ]
        else:  # the model does more after its head, so every pass must go through all of it
            by_sample = [self(once_per_pass(image), dropout) for image, dropout in zip(inputs, dropouts, strict=True)]
        return torch.stack(by_sample), predictions_from_logits(logits, batch.labels)

    def users_inputs(self, batch: Samples) -> tuple[Tensor, Tensor]:
        return model_inputs(batch, self.grayscale), batch.upload(batch.labels)

    def users_loader(self, batches: BatchesOfPass, batch_size: int, on_draw: OnDraw) -> Loader:
        return Loader(batches, batch_size, self.grayscale, self.device, on_draw)

    def logits_of(self, module: nn.Module, batch: Samples) -> Tensor:
        return self.pick_output(module(model_inputs(batch, self.grayscale)))

    def users_copy(self, update_statistics: bool = False, returns_logits: bool = False) -> nn.Module:
        theirs = self.copy()
        theirs.set_mode(update_statistics)
        for parameter in theirs.module.parameters():
            parameter.data = parameter.data.contiguous()  # as in plain PyTorch, where `.view(-1)` works on any weight
        for layer in [] if update_statistics else theirs.batchnorm_layers:
            layer.register_forward_pre_hook(_keep_frozen)  # also after `model.train()`
        if returns_logits:
            theirs.module.register_forward_hook(lambda _module, _inputs, output: self.pick_output(output))
        return theirs.module


def _keep_frozen(layer: nn.Module, _inputs: object) -> None:
    layer.training = False


def as_classifier(model: ModelAdapter) -> Classifier:
    assert isinstance(model, Classifier), "the image task only meets its own models"
    return model


def predictions_from_logits(logits: Tensor, labels: np.ndarray, features: Tensor | None = None) -> Predictions:
    """Compute in float64 on the host. In float32 every confident sample's loss would round to 0, and they would tie."""
    logits, targets = logits.cpu().double(), torch.from_numpy(labels)
    true_logits = logits.gather(1, targets[:, None])[:, 0]
    best_other_logits = logits.scatter(1, targets[:, None], -torch.inf).amax(1)
    predicted = logits.argmax(1).numpy()
    return Predictions(
        labels=labels,
        known=predicted == labels,
        predicted=predicted,
        losses=F.cross_entropy(logits, targets, reduction="none").numpy(),
        margins=(true_logits - best_other_logits).numpy(),
        features=np.empty((len(labels), 0)) if features is None else features.cpu().float().numpy(),
    )
