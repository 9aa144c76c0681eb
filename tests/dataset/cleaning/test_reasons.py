from mmid.dataset.cleaning.reasons import CleaningReason, format_misfiled_reason, format_reason


def test_misfiled_reason_keeps_stored_text():
    assert format_misfiled_reason("007") == "it is more like 007"


def test_each_reason_has_distinct_text():
    texts = [format_reason(reason, "face", "007") for reason in CleaningReason]
    assert len(set(texts)) == len(CleaningReason)
    assert texts[CleaningReason.NONE] == ""
