"""torchvision's GoogLeNet (Szegedy et al. 2015) as a face backbone."""

from torch import nn
from torchvision import models

from mmid.models.downloads import get_weights_path
from mmid.models.face_embedding.base import FaceBackbone
from mmid.models.spec import ModelSpec


class GoogLeNet(FaceBackbone):
    input_pixels = 256

    def __init__(self, spec: ModelSpec, pretrained: bool) -> None:
        super().__init__()
        self.network = models.GoogLeNet(aux_logits=False, init_weights=False)
        self.network.fc = nn.Flatten()
        if pretrained:
            self.load_weights(get_weights_path(spec))

    def get_stages(self) -> list[nn.Module]:
        return list(self.network.children())
