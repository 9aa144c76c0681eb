"""Any of timm's image networks as a face backbone."""

from torch import nn

from mmid.models.face_embedding.base import FaceBackbone
from mmid.models.registry import TIMM_PREFIX
from mmid.models.spec import ModelSpec
from mmid.models.timm_models import create_timm_model, get_timm_blocks


class TimmBackbone(FaceBackbone):
    input_pixels = 160

    def __init__(self, spec: ModelSpec, pretrained: bool) -> None:
        super().__init__()
        timm_name = spec.name.removeprefix(TIMM_PREFIX)
        network = create_timm_model(timm_name, pretrained=pretrained, input_pixels=self.input_pixels)
        self.network = network
        self.pixel_mean, self.pixel_std = network.pretrained_cfg["mean"], network.pretrained_cfg["std"]

    def get_blocks(self) -> list[list[nn.Parameter]]:
        return get_timm_blocks(self.network)
