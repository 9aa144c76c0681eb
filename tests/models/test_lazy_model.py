import pickle

from mmid.models.lazy_model import LazyModel, preload_model
from mmid.models.registry import MODELS
from support.media import make_portrait


def test_weights_are_not_downloaded_before_first_use(mock_hub):
    pickle.dumps(LazyModel(MODELS["yunet"], "cpu"))
    assert mock_hub.requested_paths == []


def test_worker_loads_the_located_weights_once_without_the_environment(shared_data, mock_hub, monkeypatch):
    payload = pickle.dumps(preload_model(MODELS["yunet"], "cpu"))
    monkeypatch.delenv("MMID_MODELS")
    detector = pickle.loads(payload).get()
    assert len(detector.detect(make_portrait(0))) == 1
    assert pickle.loads(payload).get() is detector
    assert mock_hub.requested_paths == []
