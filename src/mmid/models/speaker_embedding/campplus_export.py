"""Export of CAM++ to ONNX. `campplus_embedder` runs it as `python -m ... WEIGHTS_PATH OUTPUT_PATH`."""

import io
import sys
from pathlib import Path
from typing import Any

import onnxruntime
import torch

from mmid.models.speaker_embedding.campplus import SEGMENT_STEPS, CamPlusPlus
from mmid.models.speaker_embedding.filterbanks import MEL_BIN_COUNT
from mmid.models.torch_weights import load_state_dict, read_state_dict

OPSET_VERSION = 17


def export_campplus(weights_path: Path, output_path: Path) -> None:
    """Write a model that maps features of shape (1, MEL_BIN_COUNT, any frame count) to one embedding."""
    network = CamPlusPlus().eval().requires_grad_(False)
    load_state_dict(network, read_state_dict(weights_path), weights_path)
    traced_model: Any = io.BytesIO()
    torch.onnx.export(
        network,
        (torch.zeros(1, MEL_BIN_COUNT, SEGMENT_STEPS),),
        traced_model,
        input_names=["features"],
        output_names=["embedding"],
        dynamic_axes={"features": {2: "frame_count"}},
        opset_version=OPSET_VERSION,
        do_constant_folding=False,
        dynamo=False,
    )
    # Fold the batch norms now, not at every load. This level of optimization does not depend on the processor.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(output_path)
    onnxruntime.InferenceSession(traced_model.getvalue(), options, providers=["CPUExecutionProvider"])


if __name__ == "__main__":
    export_campplus(Path(sys.argv[1]), Path(sys.argv[2]))
