"""Start each page's kernel as a copy of a process that has already imported the libraries.

Those imports take longer than most pages do. Every page still gets a process of its own, and nbval
runs them all in ordinary kernels. Where there is no `fork`, each kernel imports for itself.
"""

import gc
import multiprocessing
import os
import sys
from multiprocessing.process import BaseProcess
from threading import Thread
from typing import Any

from jupyter_client.manager import AsyncKernelManager


def _end_with_the_build() -> None:
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os._exit(1)


def _serve(arguments: list[str], folder: str) -> None:
    from ipykernel.kernelapp import IPKernelApp

    # Matplotlib and Numba make many small objects, and each collection would walk the libraries.
    gc.freeze()
    gc.set_threshold(20_000)
    os.chdir(folder)
    Thread(target=_end_with_the_build, daemon=True).start()
    IPKernelApp.launch_instance(arguments, parent_handle=os.getppid())


class _AsPopen:
    """What Jupyter asks of a kernel's process."""

    stdin = stdout = stderr = None

    def __init__(self, process: BaseProcess) -> None:
        self.process = process

    def poll(self) -> int | None:
        return self.process.exitcode

    wait = poll  # it is called only once the process has ended

    def send_signal(self, number: int) -> None:
        self.process.kill()

    def kill(self) -> None:
        self.process.kill()


class CopiedKernel(AsyncKernelManager):
    """A kernel that is forked from the server of `multiprocessing`."""

    async def _async_launch_kernel(self, kernel_cmd: list[str], **options: Any) -> None:
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["preloaded"])
        # An older Python's server looks for what it preloads only on this path.
        os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
        # A kernel sets this itself, but too late for a Matplotlib that is already imported.
        os.environ["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"
        arguments = kernel_cmd[kernel_cmd.index("-f") :]
        process = context.Process(target=_serve, args=(arguments, options["cwd"]))
        process.start()
        self.provisioner.process = _AsPopen(process)  # type: ignore[union-attr]


CAN_FORK = "forkserver" in multiprocessing.get_all_start_methods()
KernelManager = CopiedKernel if CAN_FORK else AsyncKernelManager
