"""Spans on disk, from the moment they end until the collector acknowledges them.

A file is named `<time>-<random>-<rank>.open` while it grows. Closed, it is named
`<time>-<random>-<count>-<rank>.spans`, so that no damage to its content can hide how many spans it
had. A file whose process died gets no count. Files of all ranks open and close together, and travel
together, so that a backlog arrives in order.
"""

import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from tierwatch.export.folders import OwnFolder
from tierwatch.export.segment import BATCH_BYTES, Segment, frame, read_segment, spare_frame

MAX_BYTES = 256 << 20

_OPEN, _CLOSED = ".open", ".spans"
# An empty file that tells a process that another has dropped its spans, and has counted them.
_DROPPED = ".dropped"
_NAMES = "[0-9]*-*-[0-9]"
_DISK_BLOCK = 4096


@dataclass(slots=True)
class _OpenFile:
    descriptor: int
    path: Path
    spans: int = 0


class DiskSpool:
    """Any thread may append, but only one at a time may call the rest. Failures raise OSError."""

    def __init__(self, root: Path, max_bytes: int = MAX_BYTES) -> None:
        self._root = root
        self._max_bytes = max_bytes
        self._seal_at = min(BATCH_BYTES, max_bytes // 8)
        self._folder: OwnFolder | None = None
        self._files: dict[tuple[int, bytes], _OpenFile] = {}
        self._to_rename: list[_OpenFile] = []
        # The closed files that this process must send, with the number of spans in each.
        self._unsent: dict[str, int] = {}
        self._opened_ns = 0
        self._open_bytes = 0
        self._grew = False
        # This says why `batches` last skipped a file. The file is kept, and the others are sent.
        self.read_error: OSError | None = None
        # The lock is re-entrant, as a signal handler or a finalizer may end a span during a write.
        self._lock = threading.RLock()

    def append(self, rank: int, resource: bytes, span: bytes) -> int:
        """Write one span. Returns how many spans were dropped to stay within the bound."""
        data = frame(span)
        with self._lock:
            if (file := self._files.get((rank, resource))) is None:
                file = self._open(rank, resource)
                data = frame(resource) + spare_frame(resource) + data
            try:
                if (written := os.write(file.descriptor, data)) < len(data):
                    os.ftruncate(file.descriptor, os.fstat(file.descriptor).st_size - written)
                    raise OSError("the disk is full")
            except OSError:
                self.seal()  # The file may lack its first frame.
                raise
            file.spans += 1
            self._open_bytes += len(data)
            if self._open_bytes < self._seal_at:
                return 0
            self.seal()
            return self.trim()

    def seal(self) -> None:
        """Close the growing files, which makes them ready to send."""
        with self._lock:
            files, self._files, self._open_bytes = self._files, {}, 0
            self._grew |= bool(files)
            for (_, resource), file in files.items():
                self._to_rename.append(file)
                with suppress(OSError):  # This spare outlives damage to the file's first block.
                    os.write(file.descriptor, spare_frame(resource))
                os.close(file.descriptor)
            while self._to_rename:
                file = self._to_rename[-1]
                start, _, rank = file.path.stem.rpartition("-")
                closed = file.path.with_name(f"{start}-{file.spans}-{rank}{_CLOSED}")
                with suppress(FileNotFoundError):
                    file.path.rename(closed)
                self._unsent[closed.stem] = file.spans
                self._to_rename.pop()

    def trim(self) -> int:
        """Keep all processes' files within the size limit. Returns how many spans were dropped."""
        with self._lock:
            if not self._grew:
                return 0
            self._grew = False
            files = self._root.glob(f"*/{_NAMES}.*")
            sizes = {path: _size(path) for path in files if path.suffix != _DROPPED}
            excess, dropped = sum(sizes.values()) - self._max_bytes, 0
            closed = (path for path in sizes if path.suffix == _CLOSED)
            for path in sorted(closed, key=lambda path: (_rank(path), path.name)):
                if excess <= 0:
                    break
                excess -= sizes[path]
                with suppress(FileNotFoundError):
                    segment = _read(path)
                    marker = path.rename(path.with_suffix(_DROPPED))
                    dropped += len(segment.spans) + segment.lost
                    os.truncate(marker, 0)
            return dropped

    def missing_spans(self) -> tuple[int, int]:
        """Count our spans that were dropped for room, and those deleted, since the last call."""
        with self._lock:
            if self._folder is None:
                return 0, 0
            try:
                paths = list(self._folder.path.iterdir())
            except FileNotFoundError:
                paths = []
                self.seal()
                self.forget()
            dropped = 0
            for marker in (path for path in paths if path.suffix == _DROPPED):
                dropped += self._unsent.pop(marker.stem, 0)
                marker.unlink(missing_ok=True)
            deleted = self._unsent.keys() - {path.stem for path in paths}
            return dropped, sum(map(self._unsent.pop, deleted))

    def adopt_abandoned(self) -> None:
        with self._lock:
            folder = self._own_folder()
        for path in folder.abandoned_files():
            if path.suffix == _DROPPED:
                path.unlink()
                continue
            with self._lock:
                adopted = path.rename(folder.path / path.with_suffix(_CLOSED).name)
                if adopted.match(_NAMES + _CLOSED):
                    self._unsent[adopted.stem] = _written(adopted) or 1

    def batches(self) -> Iterator[list[Segment]]:
        """Yield the closed files, oldest first. A batch is deleted when the next is asked for."""
        self.read_error = None
        if self._folder is None:
            return
        for paths in _group(sorted(self._folder.path.glob(_NAMES + _CLOSED))):
            segments = {}
            for path in paths:
                try:
                    segments[path] = _read(path)
                except FileNotFoundError:
                    pass  # `missing_spans` accounts for it.
                except OSError as error:
                    self.read_error = error
            yield list(segments.values())
            for path in segments:
                path.unlink(missing_ok=True)
                with self._lock:
                    self._unsent.pop(path.stem, None)

    def release(self) -> None:
        """Leave what is unsent to another process."""
        with self._lock:
            self.seal()
            folder, self._folder = self._folder, None
            if folder is not None:
                folder.release()
                self._unsent.clear()

    def forget(self) -> None:
        """Close every descriptor and touch no file, as a forked child must."""
        for file in self._files.values():
            os.close(file.descriptor)
        if self._folder is not None:
            self._folder.forget()
        self._files, self._folder = {}, None

    def _own_folder(self) -> OwnFolder:
        self._folder = self._folder or OwnFolder(self._root)
        return self._folder

    def _open(self, rank: int, resource: bytes) -> _OpenFile:
        if not self._files:
            self._opened_ns = time.time_ns()
        path = self._own_folder().path / f"{self._opened_ns}-{os.urandom(4).hex()}-{rank}{_OPEN}"
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600)
        self._files[rank, resource] = file = _OpenFile(descriptor, path)
        return file


def _group(paths: Iterable[Path]) -> Iterator[list[Path]]:
    batch: list[Path] = []
    batch_bytes = 0
    for _, together in groupby(paths, key=lambda path: path.name.partition("-")[0]):
        files = list(together)
        size = sum(map(_size, files))
        if batch and batch_bytes + size > BATCH_BYTES:
            yield batch
            batch, batch_bytes = [], 0
        batch += files
        batch_bytes += size
    if batch:
        yield batch


def _read(path: Path) -> Segment:
    return read_segment(_rank(path), path.read_bytes(), _written(path))


def _written(path: Path) -> int | None:
    match path.stem.split("-"):
        case [_, _, count, _] if count.isdecimal():
            return int(count)
    return None


def _rank(path: Path) -> int:
    return int(path.stem[-1])


def _size(path: Path) -> int:
    try:
        return max(path.stat().st_size, _DISK_BLOCK)
    except FileNotFoundError:
        return 0
