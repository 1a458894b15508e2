"""Where, and in which precision, a network runs."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from locum.scenario.training import Precision
from locum.support.errors import UserError

SLOW_KERNEL_LIMIT = 20_480


@dataclass(frozen=True)
class Device:
    where: torch.device
    bfloat16: bool

    @classmethod
    def choose(cls, name: str = "auto", precision: Precision = "auto") -> "Device":
        """Picks bfloat16, which needs no loss scaling, only where it is not emulated."""
        gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
        if name == "auto":
            name = "cuda" if gpus else "cpu"
        choices = ["cpu", "cuda", *gpus] if gpus else ["cpu"]
        if name not in choices:
            raise UserError(f"--device {name}: is not available here. Use {' or '.join(choices)}.")
        where = torch.device(name)
        if where.type == "cuda":
            has_bfloat16 = torch.cuda.get_device_capability(where)[0] >= 8
            torch.backends.cudnn.benchmark = True
            # By default float32 convolutions would keep only 10 bits, which no record would show.
            torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        else:
            has_bfloat16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        return cls(where, has_bfloat16 and precision == "auto")

    @property
    def is_gpu(self) -> bool:
        return self.where.type == "cuda"

    @property
    def voxels_per_batch(self) -> int:
        """An inference batch's size: large to keep a GPU busy, or small to fit a CPU's cache."""
        return 2 * 128**3 if self.is_gpu else 2 * 40**3

    def place(self, network: nn.Module) -> None:
        """Moves the network here with channels last, which spares each convolution a copy."""
        network.to(self.where)
        for parameter in network.parameters():
            parameter.data = channels_last(parameter.data)
        for module in network.modules():
            if isinstance(module, nn.Conv2d | nn.Conv3d):
                _subsample_first(module)
        if not (self.is_gpu or self.bfloat16) and torch.backends.mkldnn.is_available():
            for module in network.modules():
                if isinstance(module, nn.Conv3d):
                    module.register_forward_pre_hook(_into_onednn)
                    module.register_forward_hook(_out_of_onednn)

    def receive(self, tensor: Tensor) -> Tensor:
        """Moves a tensor here. A copy from pinned memory spares the host a wait for the GPU."""
        return tensor.pin_memory().to(self.where, non_blocking=True) if self.is_gpu else tensor

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.where.type, torch.bfloat16, enabled=self.bfloat16)

    def run(self, network: nn.Module, images: Tensor, *sites: str) -> Tensor:
        """Returns the network's logits in single precision, with channels first."""
        with self.autocast():
            logits: Tensor = network(channels_last(images), *sites)
        return logits.to(torch.float32, memory_format=torch.contiguous_format).contiguous()

    def description(self) -> dict[str, str]:
        """Names the device, precision and thread count, on which a model's exact bits depend."""
        cpu = torch.cpu.get_capabilities().get("cpu_name", "CPU")
        return {
            "device": torch.cuda.get_device_name(self.where) if self.is_gpu else str(cpu),
            "precision": "bfloat16" if self.bfloat16 else "float32",
            "threads": str(torch.get_num_threads()),
        }


def _subsample_first(layer: nn.Conv2d | nn.Conv3d) -> None:
    """Takes the stride out of a pointwise convolution, which then gives the same answers.

    With few channels, last in memory, its backward pass corrupts memory on CPUs with AVX2.
    """
    if {*layer.kernel_size} == {1} and {*layer.padding} == {0} and {*layer.stride} != {1}:
        kept = (..., *(slice(None, None, step) for step in layer.stride))
        layer.stride = layer.kernel_size
        layer.register_forward_pre_hook(lambda _, inputs: channels_last(inputs[0][kept]))


def _into_onednn(module: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    """Sends a single small float32 volume to oneDNN. PyTorch's choice is several times slower."""
    (volume,) = inputs
    is_small = len(volume) == 1 and volume[..., 0].numel() <= SLOW_KERNEL_LIMIT
    return volume.to_mkldnn() if is_small else volume


def _out_of_onednn(module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    return output.to_dense()


def channels_last(tensor: Tensor) -> Tensor:
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}
    return tensor.to(memory_format=formats.get(tensor.ndim, torch.preserve_format))


def is_out_of_memory(error: BaseException) -> bool:
    """PyTorch raises a special type on a GPU, but only a plain RuntimeError on a CPU."""
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and "can't allocate memory" in str(error)
    )
