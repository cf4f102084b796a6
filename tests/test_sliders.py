"""A slider's frames against the same figures saved one by one."""

import re
from base64 import b64decode
from io import BytesIO

import matplotlib.pyplot as plt
import numpy as np
import pytest
from PIL import Image

import bdalib as bda


def greys(png):
    return np.asarray(Image.open(BytesIO(png)).convert("L"), dtype=int)


@pytest.mark.parametrize("fixed_limits", [True, False])
@pytest.mark.parametrize("title", ["", "A title"])
def test_sharing_a_layout_changes_no_frame(fixed_limits, title):
    def draw(power):
        fig, axes = plt.subplots(1, 2, layout="constrained")
        for ax in axes:
            ax.plot([0, 10**power], color="black")
            ax.set(ylabel="y", ylim=(0, 1000) if fixed_limits else None)
        if title:
            fig.suptitle(title)
        return fig

    html = bda.plots.slider(draw, [0, 2, 5], label="power").html
    for power, frame in zip([0, 2, 5], re.findall(r'base64,([^"]+)', html), strict=True):
        draw(power).savefig(alone := BytesIO(), format="png")
        # The palette moves a grey a little. A line or a letter that moved would change it wholly.
        assert np.abs(greys(b64decode(frame)) - greys(alone.getvalue())).max() < 32
    plt.close("all")
