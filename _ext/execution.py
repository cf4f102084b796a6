"""Run the notebooks, in parallel, into a cache that lasts only as long as the library does.

MyST-NB's cache looks at a page's code alone, so it would go on showing old results after a
change to `bdalib`. Here the cache's folder is named after the library's source and the
versions of everything installed.
"""

import hashlib
import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from importlib import metadata, resources
from pathlib import Path

from jupyter_cache import get_cache
from jupyter_cache.base import CacheBundleIn, JupyterCacheAbstract
from jupyter_cache.executors.utils import single_nb_execution
from myst_nb.core.read import read_myst_markdown_notebook
from nbformat import NotebookNode
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.environment import BuildEnvironment
from sphinx.errors import SphinxError
from sphinx.util import logging
from traitlets.config import Config as TraitletsConfig

from kernels import KernelManager
from pages import KERNEL_ENVIRONMENT, forgiven, is_notebook, is_working_notebook, lacks_data

logger = logging.getLogger(__name__)

# Each kernel may hold a gigabyte, so memory runs out before cores do.
KERNELS = min(os.cpu_count() or 1, 4)
SPACING = 8  # pages
PYMC = re.compile(r'import pymc|"method": "nuts"')
KERNEL_CONFIG = TraitletsConfig(KernelManager={"transport_encryption": "auto"})


class PageError(SphinxError):
    category = "A page failed"


def _library_key() -> str:
    digest = hashlib.sha256()
    for file in sorted(Path(str(resources.files("bdalib"))).rglob("*")):
        if file.is_file() and file.suffix not in (".pyc", ".nbc", ".nbi"):
            digest.update(file.name.encode() + file.read_bytes())
    versions = sorted({f"{package.name} {package.version}" for package in metadata.distributions()})
    digest.update(str(versions).encode())
    return digest.hexdigest()[:16]


def _choose_cache(app: Sphinx, config: Config) -> None:
    cache = Path(app.outdir).parent / ".jupyter_cache" / _library_key()
    for stale in set(cache.parent.glob("*/")) - {cache}:
        shutil.rmtree(stale)
    config.nb_execution_cache_path = str(cache)


def _is_cached(cache: JupyterCacheAbstract, notebook: NotebookNode) -> bool:
    try:
        cache.match_cache_notebook(notebook)
    except KeyError:
        return False
    return True


def _run_pages(app: Sphinx, env: BuildEnvironment, docnames: list[str]) -> None:
    cache = get_cache(app.config.nb_execution_cache_path)
    os.environ.update(KERNEL_ENVIRONMENT)
    notebooks = {}
    for path in (Path(env.doc2path(docname)) for docname in docnames):
        text = path.read_text(encoding="utf-8")
        if is_working_notebook(path) or lacks_data(path):
            continue
        notebook = read_myst_markdown_notebook(text, path=path)
        if _is_cached(cache, notebook):
            continue
        if is_notebook(text):
            notebooks[path] = notebook
        else:  # MyST-NB would start a kernel for a page that has no code
            cache.cache_notebook_bundle(CacheBundleIn(notebook, str(path)), check_validity=False)

    failed = []
    pool = ThreadPoolExecutor(KERNELS)
    try:
        execute = partial(
            single_nb_execution,
            timeout=app.config.nb_execution_timeout,
            allow_errors=False,
            config=KERNEL_CONFIG,
            kernel_manager_class=KernelManager,
            shutdown_kernel="immediate",
        )
        # The longest pages, those with PyMC, start early. They start apart, so that each finds
        # some of its parts compiled by the others.
        slow = [path for path in notebooks if PYMC.search(str(notebooks[path].cells))]
        order = [path for path in notebooks if path not in slow]
        for position, path in enumerate(slow):
            order.insert(SPACING * position, path)
        runs = {pool.submit(execute, notebooks[path], str(path.parent)): path for path in order}
        for run in as_completed(runs):
            result, page = run.result(), str(runs[run].relative_to(app.srcdir))
            outputs = [output for cell in result.nb.cells for output in cell.get("outputs", [])]
            if error := result.err or "\n".join(forgiven(outputs)):
                logger.error("%s failed:\n%s", page, error)
                failed.append(page)
            else:
                logger.info("ran %s in %.0f s", page, result.time)
                bundle = CacheBundleIn(result.nb, page, data={"execution_seconds": result.time})
                cache.cache_notebook_bundle(bundle, check_validity=False, overwrite=True)
    finally:
        pool.shutdown(cancel_futures=True)  # after Ctrl-C, start no more pages
    if failed:
        raise PageError(", ".join(sorted(failed)))


def _write_in_parallel(app: Sphinx, env: BuildEnvironment) -> None:
    """As `-j` does, but only once the pages are read, which the extensions need done in turn."""
    if sys.platform == "linux":
        app.parallel = KERNELS


def setup(app: Sphinx) -> None:
    app.connect("config-inited", _choose_cache)
    app.connect("env-before-read-docs", _run_pages)
    app.connect("env-updated", _write_in_parallel)
