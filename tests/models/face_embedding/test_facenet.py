import pytest
import torch

from mmid.models.registry import MODELS


def test_facenet_matches_facenet_pytorch():
    reference = pytest.importorskip("facenet_pytorch").InceptionResnetV1().eval()
    for name, tensor in reference.state_dict().items():
        if name.endswith(("running_mean", "bn.bias")):
            tensor.normal_(0, 0.1)
    backbone = MODELS["facenet"].build_backbone(pretrained=False).eval()
    backbone.network.load_state_dict(reference.state_dict(), strict=True)
    faces = torch.randint(255, (2, 3, 160, 160), dtype=torch.uint8)
    with torch.no_grad():
        embeddings = torch.nn.functional.normalize(backbone(faces))
        assert torch.allclose(embeddings, reference((faces - 127.5) / 128), atol=1e-5)
