import gc
import os
import shutil
import signal
import threading

import pytest
from filelock import FileLock
from hypothesis import settings

from mock_parliament import VOICES, make_parliament
from support.cli import run_mmid
from support.media import make_portrait, make_speech, save_video
from support.mock_hub import MockHub
from support.shared_data import DATA_DIRECTORY, MODELS_DIRECTORY

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


def pytest_configure():
    gc.set_threshold(20_000)  # as in mmid's entry point; each full collection traverses torch's modules
    # A background shell ignores SIGINT, and subprocesses would inherit that. A handler is reset to the default by exec.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    # espeak-ng keeps state between calls. Filling the cache now makes the waveforms independent of the test order.
    for voice_index in range(len(VOICES)):
        make_speech(voice_index)


def pytest_collection_modifyitems(items):
    # The longest test starts first, so that the other workers run everything else beside it.
    items.sort(key=lambda item: "test_accuracy_meets_targets" not in item.name)


@pytest.fixture(scope="session")
def run_directory(tmp_path_factory):
    """A temporary directory that all xdist workers of this test run share."""
    base_directory = tmp_path_factory.getbasetemp()
    return base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory


@pytest.fixture(scope="session", autouse=True)
def _isolated_environment(run_directory):
    """Select the models that need no download, a temporary cache, and a model hub on loopback."""
    cache_directory = run_directory / "cache"
    cache_directory.mkdir(exist_ok=True)
    with MockHub() as hub, pytest.MonkeyPatch.context() as patch:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        for name in list(os.environ):
            if name.startswith("MMID_") and name != "MMID_TEST_DATA":
                patch.delenv(name)
        environment = {
            "HF_ENDPOINT": hub.url,
            "MODELSCOPE_ENDPOINT": hub.url,
            "TORCHVISION_ENDPOINT": hub.url,
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "no_proxy": "127.0.0.1",
            "MMID_DETECTOR": "haar",
            "MMID_FACE_MODEL": "hog",
            "MMID_VOICE_MODEL": "mfcc",
            "MMID_CACHE": str(cache_directory),
        }
        for name, value in environment.items():
            patch.setenv(name, value)
        yield hub
        hub.shutdown()


@pytest.fixture(autouse=True)
def _temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def mock_hub(_isolated_environment):
    """The loopback model hub, with no files and no recorded requests."""
    _isolated_environment.reset()
    return _isolated_environment


@pytest.fixture
def shared_data(monkeypatch):
    """The shared data directory. The pretrained models become the defaults."""
    if not DATA_DIRECTORY.is_dir():
        pytest.skip(f"the shared datasets are not at {DATA_DIRECTORY}; set MMID_TEST_DATA")
    monkeypatch.setenv("MMID_MODELS", str(MODELS_DIRECTORY))
    monkeypatch.setenv("MMID_FACE_MODEL", str(MODELS_DIRECTORY / "mobilefacenet.onnx"))
    monkeypatch.delenv("MMID_DETECTOR")
    monkeypatch.delenv("MMID_VOICE_MODEL")
    return DATA_DIRECTORY


@pytest.fixture(params=["haar", "yunet"])
def any_detector(request):
    """Run the test once with each face detector."""
    if request.param == "yunet":
        request.getfixturevalue("shared_data")


@pytest.fixture
def small_vgg_classifier(monkeypatch):
    """Shrink the dense layers of timm's VGG16, which mmid discards and which take seconds to initialize."""
    from timm.models import vgg

    create_classifier = vgg.ConvMlp
    monkeypatch.setattr(
        vgg, "ConvMlp", lambda *args, **options: create_classifier(*args, **options | {"mlp_ratio": 0.01})
    )


@pytest.fixture(scope="session")
def pipeline_outputs(run_directory, _isolated_environment):
    """The directory in which the main pipeline ran on a mock parliament, once per test run. Read-only."""
    root = run_directory / "pipeline"
    completion_marker = run_directory / "pipeline.complete"
    with FileLock(run_directory / "pipeline.lock"), pytest.MonkeyPatch.context() as patch:
        if not completion_marker.exists():
            shutil.rmtree(root, ignore_errors=True)
            make_parliament(root / "raw", member_count=4, session_count=5)
            patch.chdir(root)
            run_mmid("extract-faces raw -o faces")
            run_mmid("vad raw -o voices")
            run_mmid("derive -o data", stdin=run_mmid("clean faces voices -o ok").stdout)
            run_mmid("train-face data -o face")
            run_mmid("train-voice data -o voice")
            run_mmid("fuse data --face face --voice voice -o av")
            completion_marker.touch()
    return root


@pytest.fixture
def mock_site():
    from support.mock_site import MockSite

    with MockSite() as server:
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def sample_videos(tmp_path_factory):
    """The bytes of two different six-second MP4 videos."""
    directory = tmp_path_factory.mktemp("videos")
    return [
        save_video(directory / f"{index}.mp4", (make_portrait(index), 6), audio=make_speech(index)).read_bytes()
        for index in range(2)
    ]
