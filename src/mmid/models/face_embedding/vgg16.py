"""VGG16 (Simonyan and Zisserman 2015) as a face backbone, with the dense head of Sandu (2020)."""

from itertools import pairwise
from os import PathLike

from torch import nn

from mmid.models.face_embedding.base import FaceBackbone
from mmid.models.spec import ModelSpec
from mmid.models.timm_models import create_timm_model
from mmid.models.torch_weights import load_state_dict, read_state_dict

FLATTENED_FEATURE_COUNT = 512 * 3 * 3
DENSE_WIDTH = 512  # Sandu (2020) does not state the width


class Vgg16(FaceBackbone):
    """Fine-tuning adds two dense layers after the convolutions. They count as the last block."""

    input_pixels = 100
    network: nn.ModuleDict

    def __init__(self, spec: ModelSpec, pretrained: bool) -> None:
        super().__init__()
        classifier = create_timm_model("vgg16.tv_in1k", pretrained=pretrained)
        self.pixel_mean, self.pixel_std = classifier.pretrained_cfg["mean"], classifier.pretrained_cfg["std"]
        self.network = nn.ModuleDict({"features": classifier.features})
        self.add_module("_parts", self.network)  # training checkpoints hold every tensor under this prefix too
        layers = list(classifier.features)
        stage_ends = [index + 1 for index, layer in enumerate(layers) if isinstance(layer, nn.MaxPool2d)]
        self._convolution_stages = [nn.Sequential(*layers[start:end]) for start, end in pairwise([0, *stage_ends])]

    def add_head(self) -> None:
        if "dense" in self.network:
            return
        self.network["dense"] = nn.Sequential(
            nn.Flatten(),
            # Unnormalized, the large activations make the loss diverge at the learning rate of Sandu (2020).
            nn.BatchNorm1d(FLATTENED_FEATURE_COUNT),
            nn.Linear(FLATTENED_FEATURE_COUNT, DENSE_WIDTH),
            nn.ReLU(),
            nn.Dropout(0.5),
            nn.Linear(DENSE_WIDTH, DENSE_WIDTH),
        )

    def load_weights(self, path: str | PathLike[str]) -> None:
        state_dict = read_state_dict(path)
        if "dense.2.weight" in state_dict:
            self.add_head()
        load_state_dict(self.network, state_dict, path)

    def get_stages(self) -> list[nn.Module]:
        if "dense" in self.network:
            return [*self._convolution_stages, self.network["dense"]]
        return [*self._convolution_stages, nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())]
