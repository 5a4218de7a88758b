"""Pre-processing as PyTorch modules, to export and merge in front of a model."""

from typing import Any

import torch


class ToTensor(torch.nn.Module):
    """Scales bytes to values between 0 and 1."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x / 255


class Normalize(torch.nn.Module):
    def __init__(self, mean: Any, std: Any, channels: int) -> None:
        super().__init__()
        self.mean = torch.as_tensor(mean, dtype=torch.float32).expand(channels).reshape(1, -1, 1, 1)
        self.std = torch.as_tensor(std, dtype=torch.float32).reshape(1, -1, 1, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (x - self.mean) / self.std


class NormalizePreProc(Normalize):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward(x / 255)
