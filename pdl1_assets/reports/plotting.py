"""The colours, axes and PNG encoding that all report plots use."""

import io

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

TEXT_COLOR, GREY, BLUE, BROWN = "#1c2733", "#8794a1", "#1f5f99", "#a8571b"


def create_axes(size_inches: tuple[float, float]) -> Axes:
    with rc_context({"font.size": 8.5, "axes.labelcolor": TEXT_COLOR, "axes.edgecolor": GREY}):
        axes = Figure(figsize=size_inches, layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(color=GREY, labelcolor=TEXT_COLOR, labelsize=8)
    return axes


def encode_plot_png(axes: Axes, synthetic: bool) -> bytes:
    if synthetic:
        # The label is part of the image, so it survives copying into another document.
        axes.set_title("SYNTHETIC", loc="right", size=8, weight="bold", color=BROWN)
    buffer = io.BytesIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(buffer, format="png", dpi=200, bbox_inches="tight", metadata={"Software": None})
    return buffer.getvalue()
