"""A second torch device, `sim`, whose memory and kernels are the CPU's.

Like a graphics card, it refuses an operation on tensors of two devices. It also logs every operator call, copy and
host synchronization. It knows nothing of cuDNN, asynchronous execution or speed.

`install` registers it for good, so tests call that in a process of its own: see the `simulated` fixture.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch.utils import backend_registration

NAME = "sim"
IS_POSSIBLE = hasattr(backend_registration, "_setup_privateuseone_for_python_backend")
aten = torch.ops.aten
CPU_KEYS = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)

# These only describe memory anew, so the CPU's kernels work on any device's tensors.
METADATA_OPERATORS = {"as_strided", "view", "_reshape_alias", "unfold", "view_as_real", "view_as_complex", "set_"}
# The host must wait for the device to know the value, or the shape, of their result.
SYNCHRONIZING_OPERATORS = {"_local_scalar_dense", "equal", "nonzero", "masked_select", "_unique2", "bincount"}
FILL_OPERATORS = {"fill_", "zero_"}
# CUDA has no kernel under these names, but a backend that is written in Python must supply them.
REQUIRED_OPERATORS = {"aten::copy_", "aten::convolution", "aten::convolution_backward"}
# The entries of CUDA's autocast lists that our models meet.
AUTOCAST = {
    torch.bfloat16: ["addmm", "conv2d", "linear", "matmul", "scaled_dot_product_attention"],
    torch.float32: ["layer_norm", "nll_loss", "kl_div", "log_softmax.int", "softmax.int", "sum"],
}


@dataclass
class Log:
    operators: Counter = field(default_factory=Counter)
    uploads: int = 0
    downloads: int = 0
    host_syncs: int = 0

    @property
    def fills(self):
        return sum(self.operators[name] for name in FILL_OPERATORS)


@dataclass
class State:
    """What a test can read or change."""

    log: Log = field(default_factory=Log)
    supports_float64: bool = True  # MPS does not
    before_operator: Callable | None = None  # gets its name and arguments, and may raise as a faulty card would


state = State()
_libraries = []  # kernels stay registered only while their library is alive


@contextmanager
def logged():
    state.log = log = Log()
    yield log
    state.log = Log()


def tree_map(function, value):
    """Like torch's own, which would take most of the time of an operator."""
    if isinstance(value, dict):
        return {key: tree_map(function, each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        mapped = [tree_map(function, each) for each in value]
        return mapped if isinstance(value, list) else tuple(mapped)
    return function(value)


def is_simulated(value):
    return isinstance(value, torch.Tensor) and not value.is_cpu and not value.is_meta


def to_simulated(value, target=None):
    """Return a CPU tensor's memory as a tensor of the simulated device, without copying it."""
    if not isinstance(value, torch.Tensor):
        return value
    if value.dtype == torch.float64 and not state.supports_float64:
        raise TypeError("Cannot convert a sim Tensor to float64 dtype as the sim framework doesn't support float64.")
    host = value.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(host.data_ptr(), torch.device(NAME, 0), host.nbytes())
    storage.host = host
    if target is None:
        target = torch._C._acc.create_empty_tensor((0,), value.dtype)
    place = value.storage_offset(), value.shape, value.stride()
    aten.set_.source_Storage_storage_offset.redispatch(CPU_KEYS, target, storage, *place)
    return target


def to_host(value):
    """Return a simulated tensor's memory as a CPU tensor, without copying it."""
    if isinstance(value, torch.device):
        return torch.device("cpu")
    if not is_simulated(value):
        return value
    place = value.storage_offset(), value.shape, value.stride()
    return torch.empty(0, dtype=value.dtype).set_(value.untyped_storage().host, *place)


def log_copy(destination, source, non_blocking=False):
    state.log.uploads += is_simulated(destination)
    state.log.downloads += is_simulated(source)
    state.log.host_syncs += not non_blocking


def check_and_log_operator(name, tensors):
    # A card takes indices, and scalars, from the host.
    for tensor in tensors[:1] if name == "index" else tensors:
        if not is_simulated(tensor) and tensor.ndim:
            raise RuntimeError(f"{name}: Expected all tensors to be on the same device, but found sim:0 and cpu")
    by_mask = name == "index" and any(tensor.dtype == torch.bool for tensor in tensors[1:])
    state.log.host_syncs += name in SYNCHRONIZING_OPERATORS or by_mask
    if not name.startswith("empty"):  # an allocation launches no kernel
        state.log.operators[name] += 1


def check_fused_layouts(arguments):
    """CUDA's fused optimizers need each parameter, its gradient and its state in one dtype and layout."""
    lists = [each for each in arguments if isinstance(each, list) and each and each[0].ndim]
    for group in zip(*lists, strict=True):
        layouts = {
            (tensor.dtype, *(stride for stride, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1))
            for tensor in group
        }
        if len(layouts) > 1:
            raise RuntimeError("params, grads and state must have same dtype, device, and layout")


def compute_on_host(operator, arguments, keywords):
    originals = {}  # by the id of each host view, which is kept alive beside its tensor

    def lower(value):
        view = to_host(value)
        if isinstance(value, torch.Tensor):
            originals[id(view)] = value, view
        return view

    def describe(tensor):
        return tensor.shape, tensor.stride(), tensor.data_ptr()

    with torch._C._AutoDispatchBelowADInplaceOrView(), torch._C._DisableAutocast():
        result = operator(*tree_map(lower, arguments), **tree_map(lower, keywords))
        for tensor, view in originals.values():
            if is_simulated(tensor) and describe(tensor) != describe(view):  # an out= argument was resized
                to_simulated(view, tensor)
        return tree_map(lambda each: originals[id(each)][0] if id(each) in originals else to_simulated(each), result)


def make_kernel(name, operator):
    def kernel(*arguments, **keywords):
        if name in METADATA_OPERATORS:
            return operator.redispatch(CPU_KEYS, *arguments, **keywords)
        if name == "copy_" and is_simulated(arguments[0]) != is_simulated(arguments[1]):
            log_copy(*arguments, **keywords)
        else:
            leaves = []
            tree_map(leaves.append, (arguments, keywords))
            check_and_log_operator(name, [each for each in leaves if isinstance(each, torch.Tensor)])
        if name.startswith("_fused_"):
            check_fused_layouts(arguments)
        if state.before_operator:
            state.before_operator(name, arguments)
        return compute_on_host(operator, arguments, keywords)

    return kernel


def find_operator(name):
    packet, _, overload = name.partition(".")
    return getattr(getattr(aten, packet), overload or "default")


def register_kernels(library):
    """Give the device a kernel wherever CUDA has one, so that torch decomposes other operators as it does there."""
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    for qualified in torch._C._dispatch_get_all_op_names():
        namespace, _, name = qualified.partition("::")
        native = has_kernel(qualified, "CUDA") and not has_kernel(qualified, "CompositeImplicitAutograd")
        if namespace == "aten" and name != "_fused_sdp_choice" and (native or qualified in REQUIRED_OPERATORS):
            operator = find_operator(name)
            library.impl(operator, make_kernel(name.partition(".")[0], operator), "PrivateUse1")


def make_autocast_kernel(operator, dtype):
    def cast(value):
        return value.to(dtype) if is_simulated(value) and value.is_floating_point() else value

    def kernel(*arguments, **keywords):
        with torch._C._DisableAutocast():
            return operator(*tree_map(cast, arguments), **keywords)

    return kernel


def allow_deepcopy():
    """`copy.deepcopy` clones a storage, which takes an allocator that a backend in Python lacks."""
    clone_elsewhere = torch.UntypedStorage.clone

    def clone(storage):
        if storage.device.type != NAME:
            return clone_elsewhere(storage)
        return to_simulated(torch.empty(0, dtype=torch.uint8).set_(storage.host.clone())).untyped_storage()

    torch.UntypedStorage.clone = clone


def install():
    """Register the device in this process, and return it."""

    class Backend(backend_registration._DummyBackendModule):
        def get_amp_supported_dtype(self):
            return [torch.bfloat16, torch.float16]

    backend_registration._setup_privateuseone_for_python_backend(NAME, Backend())
    kernels, fallbacks = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
    _libraries.extend([kernels, fallbacks])
    register_kernels(kernels)
    fallbacks.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    for dtype, names in AUTOCAST.items():
        for operator in map(find_operator, names):
            kernels.impl(operator, make_autocast_kernel(operator, dtype), "AutocastPrivateUse1")
    allow_deepcopy()
    torch.autograd.set_multithreading_enabled(False)
    return torch.device(NAME, 0)
