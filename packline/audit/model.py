"""A pretrained model of timm's, from the Hugging Face Hub or a folder, that turns pictures into embeddings."""

import os
import re

import numpy as np
import xxhash
from numpy.typing import NDArray

from packline.core.errors import UsageError, import_extra
from packline.core.messages import shorten_text

# Models that were trained on larger pictures do as well here at this size, in a fraction of the time.
_EDGE = 224


def locate_model(name: str) -> str:
    """Return it as timm names it."""
    if os.path.isdir(path := os.path.expanduser(name)):
        return f"local-dir:{os.path.abspath(path)}"
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+(@[\w.-]+)?", name):
        raise UsageError(
            f"The model {name} is neither a folder, nor a name on the Hub such as timm/resnet50.a1_in1k."
        )
    return f"hf-hub:{name}"


class Embedder:
    def __init__(self, name: str) -> None:
        self._torch, timm = import_extra("torch", "audit"), import_extra("timm", "audit")
        try:
            model = timm.create_model(locate_model(name), pretrained=True, num_classes=0)
        except UsageError:
            raise
        except Exception as error:  # the Hub's client, timm and safetensors share no class of error
            raise UsageError(
                f"The model {name} cannot be loaded ({shorten_text(error, 200)}). Name a timm model on the Hub, "
                "or a folder that has its config.json and model.safetensors."
            ) from None
        config = model.pretrained_cfg
        self.edge: int = config["input_size"][-1]
        if self.edge > _EDGE and hasattr(model, "set_input_size"):
            model.set_input_size(img_size=(_EDGE, _EDGE))
            self.edge = _EDGE
        weights = xxhash.xxh3_64(repr((self.edge, config["mean"], config["std"])).encode())
        for tensor in model.state_dict().values():
            weights.update(tensor.numpy().tobytes())
        # Embeddings are reused only while this is the same.
        self.digest = weights.hexdigest()
        self.device = "cuda" if self._torch.cuda.is_available() else "cpu"
        self._model = model.eval().to(self.device)
        self._mean, self._std = (
            255 * self._torch.tensor(config[key], device=self.device)[:, None, None]
            for key in ("mean", "std")
        )

    def embed(self, pictures: NDArray[np.uint8]) -> NDArray[np.float16]:
        """Takes N x edge x edge x 3, and gives N vectors of length 1."""
        torch = self._torch
        with torch.inference_mode(), torch.autocast(self.device, enabled=self.device == "cuda"):
            batch = torch.from_numpy(pictures).to(self.device).permute(0, 3, 1, 2)
            vectors = torch.nn.functional.normalize(self._model((batch - self._mean) / self._std).float())
        return np.asarray(vectors.cpu().numpy(), np.float16)
