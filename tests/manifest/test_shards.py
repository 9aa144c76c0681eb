from support.cli import run_mmid
from support.files import read_contents
from support.tables import read_index, write_rows


def test_shard_outputs_together_equal_unsharded_output(pipeline_outputs):
    for shard in range(3):
        run_mmid("extract-faces", pipeline_outputs / "raw", f"-o part{shard} --shard {shard}/3")
        assert read_index(f"part{shard}")
    assert "lacks the shards 2/3" in run_mmid("derive part0 part1 -o some --per-class 3 --split-by item").stderr
    run_mmid("derive part2 part0 part1 -o sharded")
    run_mmid("derive -o unsharded", pipeline_outputs / "faces")
    assert read_contents("sharded") == read_contents("unsharded")


def test_empty_shard_is_valid_input(pipeline_outputs):
    write_rows("t.csv", read_index(pipeline_outputs / "raw")[:1])
    has_rows = [bool(run_mmid(f"vad t.csv -o v{shard} --shard {shard}/2").rows) for shard in (1, 2)]
    assert sorted(has_rows) == [False, True]
    assert run_mmid("similarity v1 v2 -o similarity").rows
    for shard in ("3/2", "0/0", "half"):
        run_mmid("vad t.csv -o v3 --shard", shard, exit_code=2)
