"""What needs root: a Docker engine that a test may restart, and a small disk. Uses sudo if it must."""

import os
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import docker

from support.gates import eventually

SUDO = () if os.getuid() == 0 else ("sudo", "-n")


def as_root(*command, **options):
    return subprocess.run([*SUDO, *map(str, command)], check=True, **options)


@contextmanager
def small_disk(folder, size):
    folder.mkdir(parents=True)
    as_root("mount", "-t", "tmpfs", "-o", f"size={size},uid={os.getuid()},mode=700", "tmpfs", folder)
    try:
        yield folder
    finally:
        as_root("umount", "--lazy", folder)


class PrivateEngine:
    """A dockerd that shares nothing with the host's, and has no network to set up."""

    def __init__(self, *options):
        self._options = options
        self.folder = Path(tempfile.mkdtemp(prefix="engine-", dir="/tmp"))  # sockets need short paths
        self.url = f"unix://{self.folder}/docker.sock"
        self.env = {"DOCKER_HOST": self.url, "DOCKER_CONTEXT": None}
        self._process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        as_root("rm", "-rf", "--one-file-system", self.folder)

    def start(self):
        (self.folder / "daemon.json").write_text("{}")
        places = {"config-file": "daemon.json", "data-root": "data", "exec-root": "exec", "pidfile": "pid"}
        command = [
            *("dockerd", f"--host={self.url}", f"--group={os.getgid()}", "--shutdown-timeout=1"),
            *(f"--{option}={self.folder / name}" for option, name in places.items()),
            *("--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false"),
            *(
                f"--containerd-{kind}={self.folder.name.replace('_', 'x')}{kind}"
                for kind in ("namespace", "plugins-namespace")
            ),
            *self._options,
        ]
        # In a network of its own, since a dockerd with no bridge deletes the docker0 that it finds.
        with (self.folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                [*SUDO, "unshare", "--net", "--mount", *command], stdout=log, stderr=log
            )
        eventually(self._answers)
        self.client = docker.DockerClient(self.url, timeout=600)
        return self

    def stop(self):
        if self._process and self._process.poll() is None:
            self.signal("CONT")
            self.signal("TERM")
            self._process.wait(120)

    def signal(self, name):
        as_root("sh", "-c", f'kill -{name} "$(cat {self.folder}/pid)"')

    def copy_in(self, image_id):
        self.client.images.load(docker.from_env(timeout=600).images.get(image_id).save(named=True))

    def _answers(self):
        assert self._process.poll() is None, (self.folder / "log").read_text()
        with suppress(docker.errors.DockerException):
            return docker.DockerClient(self.url).ping()
        return False
