"""What every kernel of the build starts with: the libraries, each used once."""

from importlib import import_module

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import bdalib

for name in [
    "arviz",
    "bdalib.check",
    "bdalib.data",
    "bdalib.exercises",
    "bdalib.plots",
    "ipykernel.debugger",
    "ipykernel.kernelapp",
    "pandas.io.formats.style",
    "pymc",
    "statsmodels.formula.api",
    "statsmodels.api",
]:
    import_module(name)

bdalib.fit("y ~ 1", {"y": [0, 1, 3, 4]}, seed=0).summary()
figure = Figure()
figure.subplots().set_xlabel(r"$\sigma$")
FigureCanvasAgg(figure).draw()
