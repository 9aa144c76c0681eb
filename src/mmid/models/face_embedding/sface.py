"""SFace (Zhong et al. 2021), the default face embedding network."""

from mmid.models.face_embedding.arcface import ArcFace


class SFace(ArcFace):
    """Its ONNX file normalizes the pixels itself, and otherwise has ArcFace's input format."""

    pixel_mean = 0.0
    pixel_scale = 1.0
