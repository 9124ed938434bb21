"""The cache folder: entries that runs can share, within a size limit."""

import os
import shutil
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path

import platformdirs

from modeltests.common.errors import UserError
from modeltests.common.files import absolute
from modeltests.common.locks import locked

LIMIT_VARIABLE = "MODELTESTS_CACHE_LIMIT_GB"
DEFAULT_LIMIT_GB = 30


class Cache(ExitStack):
    """Folders that runs share, each at `KIND/KEY`. An entry that any run holds is never evicted."""

    def __init__(self, root: Path | None) -> None:
        super().__init__()
        self.root = absolute(root or platformdirs.user_cache_dir("modeltests"))
        self._limit_bytes = _limit_gb() * 1e9
        self._holds: dict[Path, list[ExitStack]] = {}

    def hold(self, kind: str, key: str) -> Path:
        """Protect an entry from eviction until this cache is closed, and return its folder, which may not exist yet."""
        lock = self._lock_file(f"{kind}.{key}.use")
        hold = self.enter_context(ExitStack())
        hold.enter_context(locked(lock, shared=True))
        self._holds.setdefault(lock, []).append(hold)
        with suppress(OSError):  # another user's lock: the entry only looks older than it is
            lock.touch()
        return self.root / kind / key

    def release(self, kind: str, key: str, *, delete: bool = False) -> None:
        """Undo one `hold`. With `delete` the entry goes too, unless it is still held here or by another run."""
        lock = self._lock_file(f"{kind}.{key}.use")
        if self._holds.get(lock):
            self._holds[lock].pop().close()
        if delete:
            with suppress(OSError), locked(lock, wait=False):
                shutil.rmtree(self.root / kind / key)

    def exclusively(self, name: str) -> AbstractContextManager[None]:
        """Keep out every other holder of `name`, in this run or another."""
        return locked(self._lock_file(f"{name}.lock"))

    def trim(self) -> None:
        """Evict the entries that were used longest ago, until the rest fit the limit."""
        locks = sorted(self.root.glob("locks/*.*.use"), key=lambda lock: lock.stat().st_mtime_ns)
        entries = {lock: self.root.joinpath(*lock.stem.split(".", 1)) for lock in locks}
        sizes = {lock: _size(entry) for lock, entry in entries.items()}
        excess = sum(sizes.values()) - self._limit_bytes
        for lock, entry in entries.items():
            if excess <= 0:
                break
            with suppress(OSError), locked(lock, wait=False):
                shutil.rmtree(entry)
                excess -= sizes[lock]

    def _lock_file(self, name: str) -> Path:
        (self.root / "locks").mkdir(parents=True, exist_ok=True)
        return self.root / "locks" / name


def _size(folder: Path) -> int:
    total = 0
    with suppress(OSError):  # another run is evicting it
        for path in folder.rglob("*"):
            total += path.lstat().st_size
    return total


def _limit_gb() -> float:
    text = os.environ.get(LIMIT_VARIABLE) or str(DEFAULT_LIMIT_GB)
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text)
    raise UserError(f"{LIMIT_VARIABLE} is '{text}'. Set it to a number of gigabytes, such as 50.")
