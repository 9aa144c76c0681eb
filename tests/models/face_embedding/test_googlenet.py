import torch
from torchvision.models import GoogLeNet

from mmid.models.registry import MODELS

IMAGENET_MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
IMAGENET_STD = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)


def test_googlenet_matches_torchvision():
    reference = GoogLeNet(init_weights=True, transform_input=True).eval()
    torch.save(reference.state_dict(), "reference.pth")
    reference.fc = torch.nn.Identity()
    backbone = MODELS["googlenet"].build_backbone(pretrained=False).eval()
    backbone.load_weights("reference.pth")
    faces = torch.randint(255, (1, 3, 256, 256), dtype=torch.uint8)
    with torch.no_grad():
        embeddings, expected = backbone(faces), reference((faces / 255 - IMAGENET_MEAN) / IMAGENET_STD)
    # Random weights give outputs smaller than cosine_similarity's epsilon.
    assert torch.cosine_similarity(embeddings * 1e9, expected * 1e9) > 0.99999
