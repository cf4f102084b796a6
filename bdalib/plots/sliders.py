"""A figure with a slider. Every frame is drawn beforehand, so it needs no kernel or network."""

from base64 import b64encode
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from html import escape
from io import BytesIO
from numbers import Real

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.transforms import Bbox
from PIL import Image

type Layouts = dict[Hashable, list[Bbox]]

MAX_FRAMES = 60

STYLE = """<style>
.bda-slider img { width: 100%; height: auto; margin: auto; }
.bda-slider label { display: flex; flex-wrap: wrap; align-items: center; gap: 0 1em; }
.bda-slider span { min-width: 11em; font-variant-numeric: tabular-nums; }
.bda-slider input { flex: 1 1 12em; height: 2.5em; accent-color: #0072B2; cursor: pointer; }
@media print { .bda-slider input { display: none; } }
</style>"""

ON_INPUT = """
const frames = this.closest('.bda-slider').querySelectorAll('img');
frames.forEach((frame, i) => frame.style.display = i == this.value ? 'block' : 'none');
this.previousElementSibling.textContent = this.ariaValueText = frames[this.value].dataset.label;
"""


@dataclass(frozen=True)
class Slider:
    """What `slider` returns. A notebook shows it when it is a cell's last value."""

    html: str

    def _repr_html_(self) -> str:
        return self.html

    def __repr__(self) -> str:
        return "<a figure with a slider>"


def slider[T](
    draw: Callable[[T], Figure], values: Iterable[T], *, label: str, start: T | None = None
) -> Slider:
    """Show `draw(value)` for each of `values`, behind a slider named `label`.

    The slider starts at the value nearest to `start`, or at the first, and that frame is the one
    that prints. Fix the axes' limits in `draw`, so that only the lesson moves.
    """
    steps = list(values)
    if not 2 <= len(steps) <= MAX_FRAMES:
        raise ValueError(f"A slider takes from 2 to {MAX_FRAMES} values, not {len(steps)}.")
    if isinstance(start, Real):
        first = int(np.abs(np.array(steps, dtype=float) - float(start)).argmin())
    else:
        first = 0 if start is None else steps.index(start)

    labels = [escape(f"{label} = {_spell(value)}") for value in steps]
    layouts: Layouts = {}
    frames = [
        f'<img alt="{text}" data-label="{text}" src="{_address(draw(value), layouts)}" '
        f'style="display: {"block" if i == first else "none"}">'
        for i, (value, text) in enumerate(zip(steps, labels, strict=True))
    ]
    return Slider(
        f'<div class="bda-slider" style="max-width: 900px">{STYLE}{"".join(frames)}'
        f'<label><span>{labels[first]}</span><input type="range" autocomplete="off" min="0" '
        f'max="{len(steps) - 1}" value="{first}" aria-label="{escape(label)}" '
        "data-lm-suppress-shortcuts "  # or JupyterLab takes the arrow keys for itself
        f'aria-valuetext="{labels[first]}" oninput="{escape(ON_INPUT)}"></label></div>'
    )


def _spell(value: object) -> str:
    if not isinstance(value, Real):
        return str(value)
    number = round(float(value), 12) + 0.0  # a grid's zero may be 1e-17, or -0
    return (f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}").replace("-", "−")


def _lay_out(figure: Figure, layouts: Layouts) -> None:
    """Frames with the same axes share one layout, which takes as long to find as to draw."""
    if not isinstance(engine := figure.get_layout_engine(), ConstrainedLayoutEngine):
        return
    key = tuple(
        (ax.viewLim.bounds, ax.get_xlabel(), ax.get_ylabel(), len(ax.get_title().splitlines()))
        for ax in figure.axes
    )
    if key not in layouts or figure.texts:  # the layout also places a figure's own titles
        engine.execute(figure)
        layouts[key] = [ax.get_position(original=True) for ax in figure.axes]
    for ax, position in zip(figure.axes, layouts[key], strict=True):
        ax.set_position(position)
    with plt.rc_context({"figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)


def _address(figure: Figure, layouts: Layouts) -> str:
    """The figure as a data URL. A palette makes it a third of the size."""
    if not isinstance(figure, Figure):
        raise TypeError("The function given to `slider` must return its Matplotlib figure.")
    plt.close(figure)
    canvas, small = FigureCanvasAgg(figure), BytesIO()
    _lay_out(figure, layouts)
    canvas.draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    image.quantize(128, Image.Quantize.MAXCOVERAGE).save(small, "png")
    return "data:image/png;base64," + b64encode(small.getvalue()).decode()
