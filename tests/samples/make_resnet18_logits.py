"""Records what timm makes of a drawn picture, with its own preprocessing. Needs timm and PyTorch."""

import json
from pathlib import Path

import numpy as np
from PIL import Image


def picture():
    """A spiral in three colours."""
    y, x = np.mgrid[-150:150, -200:200]
    turns = np.hypot(x, y) / 4 + np.arctan2(y, x)
    return Image.fromarray(np.rint(127.5 * (1 + np.sin(turns[..., None] + [0, 0.5, 1]))).astype(np.uint8))


if __name__ == "__main__":
    import timm

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    logits = model(transform(picture())[None])[0].detach().numpy()
    names = timm.data.ImageNetInfo()
    top = [names.index_to_description(index, detailed=False) for index in np.argsort(-logits)[:5]]
    recorded = {"timm": timm.__version__, "top": top, "logits": logits[::20].astype(float).round(4).tolist()}
    Path(__file__).with_name("resnet18_logits.json").write_text(json.dumps(recorded) + "\n")
