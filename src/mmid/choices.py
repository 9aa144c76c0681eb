"""Enumerated option values and reserved labels. The values appear in tables and cache keys."""

from enum import StrEnum

UNKNOWN_PERSON = "unknown"  # the label of a speaker who is not enrolled
NO_WEIGHTS = "none"  # the value of --weights that selects random initialization


class FaceSelection(StrEnum):
    """Rule that selects the speaker's face among several detections."""

    DOMINANT = "dominant"
    SINGLE = "single"
    CENTRAL = "central"


class CleanMethod(StrEnum):
    CONSENSUS = "consensus"
    THRESHOLDS = "thresholds"


class Split(StrEnum):
    TRAIN = "train"
    VAL = "val"
    TEST = "test"


class SplitBy(StrEnum):
    """Group of one person's items that never spans two splits, from the largest to the smallest."""

    SESSION = "session"
    SPEECH = "speech"
    ITEM = "item"


class FuseMethod(StrEnum):
    ROBUST = "robust"
    PRODUCT = "product"
    CONCAT = "concat"


class ExportFormat(StrEnum):
    KALDI = "kaldi"
    LHOTSE = "lhotse"
    TRIALS = "trials"
    WEBDATASET = "webdataset"


class SignRecipe(StrEnum):
    DEFAULT = "default"
    PAPER = "paper"


class Objective(StrEnum):
    """Auxiliary losses of sign training."""

    PLAIN = "plain"
    TRIPLET = "triplet"
    ADVERSARIAL = "adversarial"
    TRANSFER = "transfer"
    BOTH = "both"


class Crop(StrEnum):
    """Source of the hand's bounding box in a sign image."""

    BOX = "box"
    HAND = "hand"
    NONE = "none"


class Optimizer(StrEnum):
    SGD = "sgd"
    ADAM = "adam"
    ADAMW = "adamw"
