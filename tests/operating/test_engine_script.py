"""scripts/engine, in private mount, network and pid namespaces that hide the host's engine."""

import io
import re
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.root import SUDO, as_root

SCRIPT = Path(__file__).parents[2] / "scripts" / "engine"
PID_FILES = ("/var/run/docker.pid", "/var/run/docker/containerd/containerd.pid")
# PID 1 is `cat`, which reaps nothing, so killed daemons stay as zombies. Closing its stdin ends the namespaces.
INIT = """
set -eu
for directory in /run /var/run /var/log /var/lib /etc/docker /opt/containerd; do
    if [ -d $directory ] && [ ! -L $directory ]; then mount -t tmpfs tmpfs $directory; fi
done
mkdir /var/lib/docker
mount --bind "$1" /var/lib/docker
read -r host_pid _ </proc/self/stat
mount -t proc proc /proc
echo "$host_pid"
exec cat
"""


class IsolatedHost:
    def __init__(self, init_pid):
        self.container_mount = None
        self._prefix = (
            *("nsenter", f"--target={init_pid}", "--mount", "--net", "--pid"),
            *(
                "env",
                "--ignore-environment",
                "PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
                "HOME=/run",
            ),
            "PYTHONDONTWRITEBYTECODE=1",
        )

    def run_command(self, *command, stdin=b""):
        completed = subprocess.run(
            [*SUDO, *self._prefix, *map(str, command)], input=stdin, capture_output=True
        )
        assert completed.returncode == 0, completed.stderr.decode() + self._read_log()
        return completed.stdout.decode().strip()

    def run_shell(self, script):
        return self.run_command("sh", "-euc", script)

    def run_docker(self, expression, stdin=b""):
        program = f"import docker, sys; client = docker.from_env(timeout=300); print({expression})"
        return self.run_command(sys.executable, "-c", program, stdin=stdin)

    def start_engine(self):
        self.run_command(SCRIPT, sys.prefix)
        return self.run_command("cat", PID_FILES[0])

    def start_process(self, command):
        return self.run_shell(f"setsid {command} </dev/null >/dev/null 2>&1 & echo $!")

    def kill_daemons(self):
        self.run_shell("kill -KILL " + " ".join(f"$(cat {path})" for path in PID_FILES) + " || true")

    def kill_all_processes(self):
        """Signal every process in the private pid namespace, except its PID 1."""
        self.run_shell('[ "$(cat /proc/1/comm)" = cat ]; kill -KILL -1')

    def get_process_state(self, pid):
        return self.run_command("cat", f"/proc/{pid}/stat").split()[2]

    def _read_log(self):
        command = [*SUDO, *self._prefix, "tail", "-n", "30", "/var/log/patchgate-dockerd.log"]
        return subprocess.run(command, capture_output=True, text=True).stdout


def build_root_filesystem():
    """Return a tar archive of `sleep` and its shared libraries."""
    libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", "/bin/sleep"], text=True))
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w", dereference=True) as archive:
        for path in ("/bin/sleep", *libraries):
            archive.add(path)
    return content.getvalue()


@pytest.fixture
def host():
    data_root = tempfile.mkdtemp(prefix="engine-")
    command = [*SUDO, "unshare", "--mount", "--net", "--pid", "--fork", "sh", "-c", INIT, "init", data_root]
    try:
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as init:
            yield IsolatedHost(int(init.stdout.readline()))
    finally:
        as_root("rm", "-rf", "--one-file-system", data_root)


@pytest.fixture
def busy_host(host):
    """A host whose engine has one running and one created container, both with Patchgate's auto-remove."""
    host.start_engine()
    host.run_docker(
        "client.api.import_image_from_data(sys.stdin.buffer.read(), 'sleep')", build_root_filesystem()
    )
    arguments = "'sleep', '/bin/sleep 600', network_mode='none', auto_remove=True"
    host.run_docker(f"client.containers.run({arguments}, detach=True), client.containers.create({arguments})")
    host.container_mount = host.run_docker(
        "client.containers.list()[0].attrs['GraphDriver']['Data']['MergedDir']"
    )
    assert host.container_mount in host.run_command("cat", "/proc/mounts")
    return host


def assert_engine_recovers(host):
    host.start_engine()
    assert host.run_docker("client.containers.list(all=True)") == "[]"
    host.run_docker("client.containers.run('sleep', '/bin/sleep 0', network_mode='none', remove=True)")
    assert host.container_mount not in host.run_command("cat", "/proc/mounts")


def test_concurrent_invocations_start_one_engine_and_later_ones_keep_it(host):
    with ThreadPoolExecutor(2) as pool:
        first_pid, second_pid = pool.map(IsolatedHost.start_engine, [host] * 2)
    assert first_pid == second_pid == host.start_engine()
    assert host.run_command("cat", "/var/log/patchgate-dockerd.log").count("Starting up") == 1


def test_engine_starts_while_killed_daemons_are_zombies_and_containers_survive(busy_host):
    busy_host.kill_daemons()
    assert_engine_recovers(busy_host)


def test_engine_starts_and_spares_the_process_that_reused_its_pids(busy_host):
    busy_host.kill_all_processes()
    unrelated_pid = busy_host.start_process("sleep 600")
    for path in PID_FILES:
        busy_host.run_shell(f"printf {unrelated_pid} >{path}")
    assert_engine_recovers(busy_host)
    assert busy_host.get_process_state(unrelated_pid) == "S"


def test_engine_starts_and_replaces_a_surviving_containerd(busy_host):
    busy_host.kill_daemons()
    containerd_pid = busy_host.start_process("containerd --config /var/run/docker/containerd/containerd.toml")
    busy_host.run_shell(f"printf {containerd_pid} >{PID_FILES[1]}")
    assert_engine_recovers(busy_host)
    assert busy_host.get_process_state(containerd_pid) == "Z"


def test_engine_starts_despite_a_stale_system_containerd_socket_and_an_unrelated_dockerd(host):
    host.run_shell("mkdir /run/containerd; cp /bin/sh /var/lib/docker/dockerd")
    bind = "import socket; socket.socket(socket.AF_UNIX).bind('/run/containerd/containerd.sock')"
    host.run_command(sys.executable, "-c", bind)
    other_pid = host.start_process("/var/lib/docker/dockerd -c 'sleep 600; :' --pidfile=/run/other/pid")
    assert host.start_engine() != other_pid
    assert host.run_docker("client.ping()") == "True"
    assert host.get_process_state(other_pid) == "S"
