"""A stand-in for Apple's MPS: a device that is not the CPU, has no Triton and refuses float64.

Its tensors say that they are on the meta device, and keep their values in CPU tensors. It shows
which operations reach the device, and nothing about Apple's own kernels.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("meta")
MISSING = {"_to_sparse_csr", "segment_reduce"}  # for which torch may have no MPS kernel
MIXES_DEVICES = {"copy_", "index", "index_put", "index_put_"}


class DeviceTensor(torch.Tensor):
    is_meta, is_mps = False, True
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        if held.dtype == torch.float64:
            raise TypeError("MPS has no float64.")
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=DEVICE
        )
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        raise AssertionError("Use this tensor within MPSStandIn.")

    def tolist(self):
        return self.held.tolist()


class MPSStandIn(TorchDispatchMode):
    """Within it, tensors can be made on ``DEVICE`` and moved there."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.overloadpacket.__name__, dict(kwargs or {})
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        on_device = any(isinstance(tensor, DeviceTensor) for tensor in tensors)
        if on_device and name in MISSING:
            raise NotImplementedError(f"MPS has no {name}.")
        if on_device and name not in MIXES_DEVICES and any(t.is_cpu and t.dim() for t in tensors):
            raise RuntimeError(f"{name} got tensors on two devices.")
        if kwargs.get("device") is not None:
            on_device, kwargs["device"] = kwargs["device"] == DEVICE, torch.device("cpu")
        inputs = tree_map_only(DeviceTensor, lambda tensor: tensor.held, (args, kwargs))
        result = func(*inputs[0], **inputs[1])
        if name.endswith("_") and isinstance(result, torch.Tensor):  # an in-place operation
            return args[0]
        return tree_map_only(torch.Tensor, DeviceTensor, result) if on_device else result
