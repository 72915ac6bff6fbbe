import hashlib
import io
import re
import threading
import uuid
import zipfile
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from patchgate.tree import FILE, SYMLINK, Entry, Tree, digest_of
from patchgate_runner.engine import Engine
from patchgate_runner.environment import Environments, shipped
from patchgate_runner.environment.layers import MODULES_LABEL
from patchgate_runner.gate import Environment


class Site(ThreadingHTTPServer):
    """A server on loopback. `files` maps a path to its content or to a status; `open` holds answers back."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.asked = {}, []
        self.reached, self.open = threading.Event(), threading.Event()
        self.open.set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.open.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.command, self.path))
        self.server.reached.set()
        self.server.open.wait()
        found = self.server.files.get(self.path, 404)
        status, content = (found, b"") if isinstance(found, int) else (200, found)
        self.send_response(status)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(content)))
        if self.path.endswith(".whl"):
            self.send_header("Cache-Control", "max-age=365000000, immutable")  # as PyPI does
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def start():
            site = Site()
            stack.callback(site.stop)
            return site

        yield start


class Index:
    """A package index on loopback. `unique` is a name that makes a test's images its own."""

    def __init__(self, site, unique):
        self.site = site
        self.unique = unique
        self._links = {}

    def publish(self, name, version="1.0", files=None, requires=(), scripts=""):
        """Returns the line that locks the release."""
        info = f"{name}-{version}.dist-info"
        files = {
            **(files or {f"{name}.py": f"VERSION = {version!r}\n"}),
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            + "".join(f"Requires-Dist: {each}\n" for each in requires),
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/entry_points.txt": f"[console_scripts]\n{scripts}\n",
        }
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
        wheel = io.BytesIO()
        with zipfile.ZipFile(wheel, "w") as archive:
            for path, text in files.items():
                archive.writestr(zipfile.ZipInfo(path), text)
        return self.offer(name, version, f"{name}-{version}-py3-none-any.whl", wheel.getvalue())

    def offer(self, name, version, file, content):
        digest = hashlib.sha256(content).hexdigest()
        self.site.files[f"/{file}"] = content
        self._links.setdefault(name, {})[file] = f'<a href="/{file}#sha256={digest}">{file}</a>'
        self.site.files[f"/simple/{name}/"] = "".join(self._links[name].values()).encode()
        return f"{name}=={version} --hash=sha256:{digest}\n"

    def lock(self):
        """A lock that needs nothing from a real index, since it has a pytest of its own."""
        return self.tools() + self.publish(self.unique)

    def tools(self):
        return self.publish("pytest", "0.1") + self.coverage


@pytest.fixture
def unique(engine):
    """A name for a module. Images that have it are removed after the test."""
    name = f"p{uuid.uuid4().hex}"
    yield name
    with engine.api() as api:
        for image in api.images(filters={"label": MODULES_LABEL}):
            if name in image["Labels"][MODULES_LABEL]:
                for tag in image["RepoTags"] or []:
                    api.remove_image(tag)


@pytest.fixture
def index(serve, monkeypatch, default_image, unique):
    index = Index(serve(), unique)

    witness = re.search(r"iniconfig==(\S+)", shipped.PYTEST_LOCK.read_text())[1]
    index.publish("iniconfig", witness)  # the release by which an index is known to work
    index.coverage = index.publish("coverage")
    for name in ("UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{index.site.url}/simple")
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    return index


class Watcher:
    def __init__(self):
        self.cancelled = False
        self.phases = []

    def phase(self, name, detail=""):
        self.phases.append((name, detail))


class Repo(dict):
    """A tree and its blobs. A file's content is text, bytes, or a link's target in a list."""

    def __init__(self, files):
        entries = {}
        for path, content in files.items():
            mode, content = (SYMLINK, content[0]) if isinstance(content, list) else (FILE, content)
            content = content.encode() if isinstance(content, str) else content
            self[digest_of(content)] = content
            entries[path] = Entry(mode, digest_of(content), len(content))
        self.tree = Tree(entries)

    read = dict.__getitem__


@pytest.fixture(scope="session")
def repo_of():
    return Repo


@pytest.fixture
def watcher():
    return Watcher()


@pytest.fixture(scope="session")
def engine():
    return Engine()


@pytest.fixture
def environments(engine, tmp_path):
    return Environments(engine, tmp_path / "environments")


@pytest.fixture(scope="session")
def image_for():
    def call(environments, files=None, progress=None, baseline=None, **spec):
        repo = Repo(files or {})
        return environments.image_for(Environment(**spec), repo.tree, repo, progress or Watcher(), baseline)

    return call


@pytest.fixture(scope="session")
def default_image(engine, image_for, tmp_path_factory):
    return image_for(Environments(engine, tmp_path_factory.mktemp("environments")))


@pytest.fixture(scope="session")
def shell(engine):
    """shell(image, script, **options) gives the output of a script that must succeed."""

    def run(image, script, **options):
        with engine.api() as api:
            host = api.create_host_config(network_mode="none", read_only=True, tmpfs={"/tmp": ""})
            container = api.create_container(image.id, ["sh", "-ec", script], host_config=host, **options)
            try:
                api.start(container)
                status = api.wait(container)["StatusCode"]
                output = api.logs(container).decode()
            finally:
                api.remove_container(container, force=True)
        assert status == 0, output
        return output

    return run
