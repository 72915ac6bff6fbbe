"""The images that this data folder has used, which are the only ones that it may remove."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from docker.errors import APIError, NotFound

from patchgate_runner.engine import Engine
from patchgate_runner.faults import EngineFault
from patchgate_runner.storage.database import Database

_MIGRATIONS = ("CREATE TABLE images (id TEXT PRIMARY KEY, size INTEGER NOT NULL, used_at REAL NOT NULL);",)
_OURS = "patchgate-"


class ImageTable:
    def __init__(self, path: Path, engine: Engine, used: Mapping[str, float]) -> None:
        """`used` is kept up to date by others: when each image was last asked for."""
        self._database = Database(path, _MIGRATIONS)
        self._engine = engine
        self._used = used
        self._noted: dict[str, float] = {}

    def note(self) -> None:
        """Writes down the latest uses. Using an image uses the layers that Patchgate built beneath it."""
        for image, at in dict(self._used).items() - self._noted.items():
            with suppress(EngineFault), self._engine.api() as api, suppress(NotFound):
                layer = _inspect(api, image)
                while layer and _is_ours(layer):
                    parent = _inspect(api, layer["Parent"]) if layer.get("Parent") else {}
                    self._database.execute(
                        "INSERT INTO images VALUES (?, ?, ?)"
                        " ON CONFLICT (id) DO UPDATE SET used_at = max(used_at, excluded.used_at)",
                        layer["Id"],
                        max(0, layer["Size"] - parent.get("Size", 0)),
                        at,
                    )
                    layer = parent
                self._noted[image] = at

    def size(self) -> int:
        self.note()
        return int(self._database.execute("SELECT total(size) FROM images")[0][0])

    def trim(self, most: int, needed_since: float) -> None:
        # Layers are noted from the top down, so the row's number puts a child before its parent.
        query = "SELECT id FROM images WHERE used_at < ? ORDER BY used_at, rowid"
        for (image,) in self._database.execute(query, needed_since):
            if self.size() <= most:
                return
            if self._used.get(image, 0) < needed_since and self._remove(image):
                self._database.execute("DELETE FROM images WHERE id = ?", image)

    def close(self) -> None:
        self._database.close()

    def _remove(self, image: str) -> bool:
        """By id and without force, so the engine refuses if any container, layer or second name needs it."""
        with suppress(EngineFault), self._engine.api() as api, suppress(APIError):
            with suppress(NotFound):
                if _is_ours(_inspect(api, image)):
                    api.remove_image(image, noprune=True)
            return True
        return False


def _inspect(api: Any, image: str) -> dict[str, Any]:
    return dict(api.inspect_image(image))


def _is_ours(image: Mapping[str, Any]) -> bool:
    names = [tag.rpartition("/")[2] for tag in image.get("RepoTags") or ()]
    return bool(names) and all(name.startswith(_OURS) for name in names)
