"""A trained face, voice or fused recognition model."""

from dataclasses import dataclass, replace

from mmid.evaluation.leakage import TrainingSample
from mmid.manifest.grouping import index_labels
from mmid.models.spec import ModelSpec
from mmid.recognition.classifier import Classifier
from mmid.recognition.gallery import Gallery

SINGLE_MODALITY_METHOD = "softmax"


@dataclass(frozen=True)
class ModalityBranch:
    """One modality's embedding network, with its closed-set classifier and its open-set gallery."""

    backbone: ModelSpec
    classifier: Classifier
    gallery: Gallery

    def select_identities(self, identity_indices: list[int]) -> "ModalityBranch":
        return ModalityBranch(
            self.backbone,
            self.classifier.select_classes(identity_indices),
            self.gallery.select_identities(identity_indices),
        )


@dataclass(frozen=True)
class RecognitionModel:
    """A model whose logits are the sum of its branches' logits.

    Attributes:
        labels: The person ID of each class.
        branches: One branch per modality.
        method: `SINGLE_MODALITY_METHOD` or a `FuseMethod` value.
        detector: The name of the face detector that aligns images that are not yet crops.
        training_samples: The train and val items, for leakage checks.
        names: Display names by person ID, where the training manifest had them.
        run_key: The digest of the fine-tuning data and settings; empty for a published backbone or a fused model.
    """

    labels: list[str]
    branches: dict[str, ModalityBranch]
    method: str
    detector: str
    training_samples: list[TrainingSample]
    names: dict[str, str]
    run_key: str = ""

    def select_labels(self, labels: list[str]) -> "RecognitionModel":
        """Restrict the model to a subset of its labels, in the order of `labels`."""
        label_index = index_labels(self.labels)
        identity_indices = [label_index[label] for label in labels]
        selected_labels = set(labels)
        return replace(
            self,
            labels=labels,
            branches={
                modality: branch.select_identities(identity_indices) for modality, branch in self.branches.items()
            },
            names={label: name for label, name in self.names.items() if label in selected_labels},
        )
