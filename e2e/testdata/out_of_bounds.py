"""Has a kernel write far beyond its buffer, and succeeds if CUDA reports that."""
import torch


class Stray:
    """An array that claims memory a terabyte past a real buffer."""

    def __init__(self, buffer):
        self.__cuda_array_interface__ = {"shape": (1 << 38,), "typestr": "<f4", "data": (buffer.data_ptr(), False), "version": 2}


buffer = torch.zeros(1024, device="cuda")
try:
    torch.as_tensor(Stray(buffer), device="cuda")[-1024:].fill_(1)
    torch.cuda.synchronize()
except RuntimeError as error:
    print(str(error).splitlines()[0])
else:
    raise SystemExit("the write was not refused")
