import re
from pathlib import Path

import numpy as np

from mmid.evaluation.error_analysis import LabelComparison
from mmid.evaluation.metrics import LabeledPredictions
from mmid.evaluation.model_evaluation import ModelEvaluation, compute_example_metrics
from mmid.manifest.segment import Segment
from mmid.reports.evaluation import render_evaluation_report
from mmid.storage.artifacts import HTML_REPORT


def test_report_escapes_labels_and_marks_elements_for_forget():
    person = r'<b>"$\x$'  # markup in HTML, and invalid mathtext in matplotlib
    examples = [[Segment(str(Path("a.wav").resolve()), person=label)] for label in (person, "002")]
    predictions = LabeledPredictions(
        y_true=np.array([person, "002"], object),
        y_pred=np.array(["002", "002"], object),
        true_indices=np.array([0, 1]),
        log_probs=np.log([[0.25, 0.75], [0.1, 0.9]]),
        clusters=np.array(["s1", "s2"], object),
    )
    metrics = compute_example_metrics(examples, predictions, None)
    html = render_evaluation_report(
        [ModelEvaluation("voice", False, examples, predictions, metrics)],
        [LabelComparison(person, ["voice"], [])],
        training_curves={},
        label_column="person",
        output_root=Path.cwd(),
        summary="",
        notes=[],
        failure_count=0,
    )
    assert person not in html
    assert "predicted as 002 0.7500" in html

    redacted_html, element_count = re.subn(HTML_REPORT.build_pattern(person), "", html)
    assert element_count == 3  # the comparison row, the card and the per-person row
    assert "&lt;b&gt;" not in redacted_html
    assert 'data-person="002"' in redacted_html
