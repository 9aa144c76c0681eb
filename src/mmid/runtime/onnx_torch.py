"""Conversion of ONNX files to torch modules, for GPUs and for fine-tuning."""

import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx2torch import convert
from onnx2torch.node_converters.pad import OnnxPadDynamic
from onnx2torch.node_converters.registry import add_converter
from onnx2torch.onnx_graph import OnnxGraph
from onnx2torch.onnx_node import OnnxNode
from onnx2torch.utils.common import OnnxMapping, OperationConverterResult
from torch import Tensor, nn

from mmid.errors import MmidError


class TorchSession:
    """Runs an ONNX file in torch, with the interface of `OnnxSession`."""

    def __init__(self, path: Path, device: str) -> None:
        self._device = device
        self.module = convert_onnx_model(path, device)

    def run(self, *inputs: np.ndarray) -> list[np.ndarray]:
        with torch.inference_mode():
            outputs = self.module(*(torch.tensor(array, device=self._device) for array in inputs))
        return [tensor.cpu().numpy() for tensor in ([outputs] if torch.is_tensor(outputs) else outputs)]


def convert_onnx_model(path: Path, device: str) -> nn.Module:
    """Return an equivalent torch module on `device`, in evaluation mode."""
    model = onnx.load(path)
    # onnx2torch returns the wrong value for a graph output that comes directly from a node with several outputs.
    for output in model.graph.output:
        model.graph.node.append(onnx.helper.make_node("Identity", [output.name], [f"{output.name}_out"]))
        output.name += "_out"
    try:
        module: nn.Module = convert(model).to(device).eval()
    except NotImplementedError as error:
        raise MmidError(f"{path} cannot run on {device} ({error}); use --device cpu") from None
    for name, layer in module.named_children():
        if isinstance(layer, OnnxPadDynamic) and layer.mode == "reflect":
            setattr(module, name, _ReflectPad())
    warnings.filterwarnings("ignore", module="onnx2torch")  # its layers make deprecated calls in every forward pass
    return module


class _ReflectPad(nn.Module):
    """Reflection padding of a 2-D tensor, which Silero needs and onnx2torch's layer rejects."""

    def forward(self, tensor: Tensor, pads: Tensor) -> Tensor:
        leading_pads, trailing_pads = pads.view(2, -1).tolist()
        torch_pads = []
        for axis in reversed(range(1, tensor.dim())):
            torch_pads += [leading_pads[axis], trailing_pads[axis]]
        return nn.functional.pad(tensor, torch_pads, "reflect")


class _Lstm(nn.Module):
    """The unidirectional LSTM in Silero's file, for which onnx2torch has no converter."""

    def __init__(self, input_weight: Tensor, recurrent_weight: Tensor, biases: Tensor) -> None:
        super().__init__()
        self.lstm = nn.LSTM(input_weight.shape[1], recurrent_weight.shape[1])
        onnx_tensors = (input_weight, recurrent_weight, *biases.chunk(2))
        for parameter, onnx_tensor in zip(self.lstm.parameters(), onnx_tensors, strict=True):
            input_gate, output_gate, forget_gate, cell_gate = onnx_tensor.chunk(4)
            parameter.data = torch.cat([input_gate, forget_gate, cell_gate, output_gate])

    def forward(self, sequence: Tensor, hidden_state: Tensor, cell_state: Tensor) -> tuple[Tensor, ...]:
        outputs, (hidden_state, cell_state) = self.lstm(sequence, (hidden_state, cell_state))
        return outputs.unsqueeze(1), hidden_state, cell_state


def _convert_lstm(node: OnnxNode, graph: OnnxGraph) -> OperationConverterResult:
    sequence, *weight_names, _sequence_lengths, hidden_state, cell_state = node.input_values
    module = _Lstm(*(graph.initializers[name].to_torch()[0] for name in weight_names))
    return OperationConverterResult(module, OnnxMapping((sequence, hidden_state, cell_state), node.output_values))


add_converter("LSTM", 14)(_convert_lstm)
