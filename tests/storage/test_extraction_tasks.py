from mmid.errors import ItemError
from mmid.manifest.interval import Interval
from mmid.storage.extraction_tasks import ExtractedFile, ExtractionResult, ExtractionTask, run_extraction_tasks


def split_into_thirds(task):
    return [ExtractionTask(task.path, interval) for interval in task.interval.split_at([100.0, 200.0])]


def extract_interval(task):
    if task.path == "damaged.mp4" and task.interval.start == 100:
        raise ItemError("is damaged", code="damaged")
    return ExtractionResult([ExtractedFile(".jpg", *task.interval)], {"chunks": 1}), [task.interval.start]


def test_long_task_is_chunked_and_merged_in_order():
    tasks = [
        ExtractionTask("short.mp4", Interval(0.0, 10.0)),
        ExtractionTask("long.mp4", Interval(0.0, 500.0)),
        ExtractionTask("damaged.mp4", Interval(0.0, 500.0)),
    ]
    outputs = dict(run_extraction_tasks(tasks, extract_interval, split_into_thirds, "test", 2))
    assert outputs[0][0].counts == {"chunks": 1}
    result, paths = outputs[1]
    assert [(file.start, file.end) for file in result.files] == [(0, 100), (100, 200), (200, 500)]
    assert (result.counts, paths) == ({"chunks": 3}, [0, 100, 200])
    assert outputs[2].code == "damaged"
