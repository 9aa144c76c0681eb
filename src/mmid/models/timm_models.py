"""Construction of timm's networks."""

import logging
from typing import Any

from torch import nn

from mmid.errors import MmidError, UsageError
from mmid.models.downloads import disable_hub_output, format_error_cause


def create_timm_model(name: str, *, pretrained: bool, input_pixels: int | None = None) -> Any:
    """Create a timm network without its classifier.

    Args:
        name: timm's name of the architecture, optionally followed by a weights tag.
        pretrained: Whether to load the published weights, downloading them into Hugging Face's cache if needed.
        input_pixels: Side length of the input images, for architectures whose input size is fixed.
    """
    disable_hub_output()
    import timm

    logging.getLogger("timm").setLevel(logging.ERROR)
    if ":" in name or not timm.is_model(name):
        raise UsageError(f"timm has no model called {name!r}")
    try:
        options: dict[str, Any] = {}
        if input_pixels and getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False):
            options["img_size"] = input_pixels
        return timm.create_model(name, pretrained=pretrained, num_classes=0, **options)
    except Exception as error:  # huggingface_hub, its HTTP client and timm share no narrower base class
        raise MmidError(
            f"cannot get timm's {name}: {format_error_cause(error)} "
            "Run the command where Hugging Face can be reached, or pass --weights"
        ) from None


def get_timm_blocks(network: Any) -> list[list[nn.Parameter]]:
    """Group the parameters of a timm network into its stem, its stages and its final layers."""
    from timm.models import group_parameters

    groups = group_parameters(network, network.group_matcher(coarse=True), return_values=True)
    return [list(groups[group_index]) for group_index in sorted(groups)]
