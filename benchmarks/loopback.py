"""A real Dask scheduler and its workers, as processes on this machine that listen only on 127.0.0.1."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Self


class Loopback:
    """The processes work in `folder`, and their log is there. `environment` adds to this process's."""

    def __init__(self, folder: Path, **environment: str) -> None:
        self.folder, self.environment, self.processes = folder, environment, list[subprocess.Popen[bytes]]()

    def __enter__(self) -> Self:
        file = self.folder / "scheduler.json"
        ports = "--port", "0", "--dashboard-address", "127.0.0.1:0"
        self.scheduler = self._start("scheduler", *ports, "--scheduler-file", str(file))
        for _ in range(1200):
            with suppress(OSError, ValueError):
                self.address: str = json.loads(file.read_bytes())["address"]
                return self
            time.sleep(0.05)
        self.__exit__()
        raise TimeoutError((self.folder / "log").read_text())

    def worker(self, *options: str, **environment: str) -> subprocess.Popen[bytes]:
        common = "--dashboard-address", "127.0.0.1:0", "--local-directory", str(self.folder), "--memory-limit", "0"
        return self._start("worker", self.address, *common, *options, **environment)

    def _start(self, *arguments: str, **environment: str) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        variables = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self.folder)} | self.environment | environment
        with (self.folder / "log").open("ab") as log:
            process = subprocess.Popen(
                command, cwd=self.folder, env=variables, stdout=log, stderr=log, start_new_session=True
            )
        self.processes.append(process)
        return process

    def kill(self, process: subprocess.Popen[bytes]) -> None:
        """With whatever it has started."""
        self.processes.remove(process)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def __exit__(self, *_: object) -> None:
        while self.processes:
            self.kill(self.processes[-1])
