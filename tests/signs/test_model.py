import json

from mmid.choices import Crop
from mmid.signs.model import PreprocessingConfig, SignModel, create_training_sample
from support.signs import make_sign_sample

STORED_JSON = (
    '{"kind": "sign", "encoder": "paper", "preprocessing": {"crop": "hand", "pixels": 64, "channels": 1}, '
    '"signers": {"a": "train"}, "labels": ["fist", "up"], "trained_on": [{"split": "train", "split_by": "item", '
    '"person": "a", "units": {}, "spans": [["face:f00d", 0.0, null]]}]}'
)


def test_description_has_stable_keys_and_round_trips():
    training_samples = [create_training_sample(make_sign_sample("up", "a", "f00d"), "train")]
    preprocessing = PreprocessingConfig(Crop.HAND, input_pixels=64, channel_count=1)
    model = SignModel(["fist", "up"], "paper", preprocessing, {"a": "train"}, training_samples, tensors={})
    assert json.dumps(model.to_stored_dict()) == STORED_JSON
    assert SignModel.from_stored(json.loads(STORED_JSON), {}) == model
