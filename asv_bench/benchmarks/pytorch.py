"""A converted PyTorch layer's own cost, on a product that is too small to count."""

from .harness import Timed
from .workload import require

WIDTH = 16


class Linear(Timed):
    """A millisecond here is a microsecond for each call."""

    version = "1"
    param_names = ("layer",)
    params = ("stock", "converted")

    def setup(self, layer: str) -> None:
        self.torch = torch = require("torch")
        torch.set_num_threads(1)
        model = torch.nn.Sequential(torch.nn.Linear(WIDTH, WIDTH))
        if layer == "converted":
            require("kernelpick.torch").convert(model)
        self.layer, self.x = model[0], torch.ones(1, WIDTH)
        with torch.inference_mode():
            self.layer(self.x)

    def time_1000_calls(self, layer: str) -> None:
        call, x = self.layer, self.x
        with self.torch.inference_mode():
            for _ in range(1000):
                call(x)
