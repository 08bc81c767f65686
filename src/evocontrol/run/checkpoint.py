"""A run's whole state as plain data, from which it goes on exactly."""

from __future__ import annotations

import logging
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from evocontrol.controllers.controller import FORMAT_VERSION as CONTROLLER_VERSION
from evocontrol.controllers.controller import Controller, Design, load
from evocontrol.engine.blocks.packing import pack
from evocontrol.errors import InputError
from evocontrol.files import FileInUse, decode_document, encode, encode_document, replacing
from evocontrol.run.evolution import Evolution
from evocontrol.run.folder import CHECKPOINT, is_finished, latest_checkpoint
from evocontrol.run.history import Generation
from evocontrol.run.migration import as_in_version_1, from_version_1
from evocontrol.run.race import Race
from evocontrol.staging import staging

_SHORTEST_INTERVAL = 0.25  # seconds
_TIME_SHARE = 0.02  # of a run, which writing checkpoints may take
_MOST_DIFFERENCES = 4  # that a refusal names
VERSION = 2
_MANIFEST, _START = "manifest", "start.controller"
_MISFITS = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, MemoryError)


class _Manifest(msgspec.Struct):
    run: dict[str, Any]  # what must not change between a run and its continuation
    values: dict[str, Any]  # the state that is not arrays
    history: list[Generation]
    version: int = VERSION


class Checkpoints:
    """A NumPy archive without pickles: the state's arrays, and a JSON manifest with the rest.

    The clock decides only when one is written, never what a run computes.
    """

    def __init__(self, folder: Path, path: Path, race: Race, run: dict[str, Any], start: Controller | None) -> None:
        self.folder, self.path, self.race = folder, path, race
        # The file that the run started from may be replaced, even by this run, so the checkpoint has its own copy.
        self._start = {} if start is None else {_START: np.frombuffer(start.encoded(), np.uint8)}
        self.run: dict[str, Any] = msgspec.json.decode(encode(run))
        self._due = 0.0
        self._is_restored = False
        self.is_written = False  # whether `path` holds a state of this run

    def save_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.save()

    def save(self) -> None:
        began = time.monotonic()
        state = self.race.state()
        arrays = {name: value for name, value in state.items() if isinstance(value, np.ndarray)}
        values = {name: value for name, value in state.items() if name not in arrays}
        # A float goes in an array, since JSON would turn one that is not finite into text.
        arrays |= {name: np.array(values.pop(name)) for name in list(values) if isinstance(values[name], float)}
        manifest = encode_document("checkpoint", VERSION, _Manifest(self.run, values, self.race.history))
        self._write({**arrays, **self._start, _MANIFEST: np.frombuffer(manifest, np.uint8)})
        now = time.monotonic()
        self._due = now + max(_SHORTEST_INTERVAL, (now - began) / _TIME_SHARE)

    def _write(self, arrays: dict[str, Any]) -> None:
        """If a reader holds the checkpoint open, go on in the staging folder, which a resume looks in first."""
        for path in dict.fromkeys([self.path, staging(self.folder) / CHECKPOINT]):
            with suppress(FileInUse):
                with replacing(path) as file:
                    np.savez(file, allow_pickle=False, **arrays)
                self.path, self.is_written = path, True
                return
        logging.getLogger(__name__).warning("Another program has %s open, so a checkpoint was skipped.", self.path)

    def restore(self) -> None:
        """Go on from the checkpoint. Without one, the run stopped before its first generation, and starts over."""
        if not self.path.exists():
            logging.getLogger(__name__).warning("%s has no checkpoint to resume, so a new run begins.", self.folder)
            return
        manifest, arrays = _contents(self.path)
        arrays.pop(_START, None)
        saved, own = [as_in_version_1(run) if manifest.version == 1 else run for run in (manifest.run, self.run)]
        if changes := list(dict.fromkeys(differences(saved, own))):
            more = "; and more" if len(changes) > _MOST_DIFFERENCES else ""
            way_out = "start a new run from its controller"
            if self.path.parent != self.folder:
                way_out = f"give up that unfinished run, by deleting {self.path.parent}, to resume the one before it"
            raise InputError(
                f"The run in {self.folder} cannot be resumed, as it has changed: "
                f"{'; '.join(changes[:_MOST_DIFFERENCES])}{more}. Undo that, or {way_out}."
            )
        state = {**manifest.values, **arrays}
        try:
            if manifest.version == 1:
                state = from_version_1(state, self.race.state())
            self.race.enter_as_in(state)
            for name, value in (fresh := self.race.state()).items():
                if isinstance(array := state.get(name), np.ndarray) and not (
                    isinstance(value, np.ndarray) or array.ndim
                ):
                    state[name] = array.item()
            if wrong := [name for name in fresh if not _alike(state.get(name), fresh[name])]:
                raise ValueError(f"{wrong[0]} is missing or of the wrong kind")
            if not manifest.history:
                raise ValueError("it holds no generation")
            self.race.restore(state, manifest.history)
            for entrant in self.race.entrants.values():
                _check_candidates(entrant.evolution)
                if manifest.version == 1:  # its champion was chosen by the checks of its day
                    entrant.evolution.selection.preview(entrant.evolution.selection.champion.candidate[None])
                    entrant.evolution.selection.challenge_with_front()
        except _MISFITS as error:
            raise InputError(f"{self.path} is damaged: {str(error).rstrip('.')}.") from None
        self._is_restored = self.is_written = True

    @contextmanager
    def trying(self) -> Iterator[None]:
        """Report an error in the block as a damaged checkpoint, if one was restored.

        That its arrays do not fit together may show only generations later.
        """
        try:
            yield
        except _MISFITS as error:
            if not self._is_restored or isinstance(error, InputError):
                raise
            raise InputError(f"The run cannot go on from {self.path}, which may be damaged: {error!r:.200}") from error


def _check_candidates(evolution: Evolution) -> None:
    """Refuse restored candidates of the wrong width, since a kernel reads them unchecked."""
    favourites = evolution.searcher.favourites()
    for candidate in (
        evolution.leader,
        evolution.selection.champion.candidate,
        evolution.selection.front.candidate,
        *(() if favourites is None else favourites),
    ):
        if not candidate.size and (not evolution.history or candidate is not evolution.leader):
            continue
        batch = pack(evolution.form, candidate.reshape(1, len(candidate)), 1)
        if batch.rows.shape[1] != batch.block.width:
            raise ValueError(f"a candidate has {batch.rows.shape[1]} numbers in place of {batch.block.width}")


def saved_settings(folder: Path) -> dict[str, Any]:
    """What the run in a folder began with; nothing if it has no checkpoint."""
    path = latest_checkpoint(folder)
    return _contents(path)[0].run if path.exists() else {}


def resumed_start(folder: Path, given: Controller | None) -> Controller | None:
    """The start with which to resume the run in a folder.

    It is the one that the run began from, unless another is given. The folder's own controller is not another: it is
    what `--start FOLDER` gives once the run has replaced the controller that it began from.
    """
    path = latest_checkpoint(folder)
    saved = _arrays(path, only=_START).get(_START) if path.exists() else None
    if saved is None and given is None and saved_settings(folder).get("start") and is_finished(folder):
        return load(folder)  # version 1 kept no copy, but the result has the same features and the same model
    if saved is None or (given is not None and not (is_finished(folder) and given == load(folder))):
        return given
    return Controller(decode_document(saved.tobytes(), path, "controller", CONTROLLER_VERSION, Design))


def _contents(path: Path) -> tuple[_Manifest, dict[str, np.ndarray]]:
    arrays = _arrays(path)
    text = arrays.pop(_MANIFEST, np.empty(0)).tobytes()
    return decode_document(text, path, "checkpoint", VERSION, _Manifest), arrays


def _arrays(path: Path, only: str | None = None) -> dict[str, np.ndarray]:
    """A checkpoint is as large as its search, so it has no limit. It is never compressed, so it cannot swell."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > path.stat().st_size:
                raise ValueError("it unpacks to more than its own size")
        with np.load(path, allow_pickle=False) as archive:
            return {name: np.asarray(archive[name]) for name in archive.files if only in (None, name)}
    except (PermissionError, IsADirectoryError) as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except Exception as error:  # zipfile, and NumPy's parser of headers, raise errors of many kinds
        raise InputError(f"{path} is damaged: {error!s:.200}.") from None


def _alike(saved: Any, fresh: Any) -> bool:
    if isinstance(fresh, np.ndarray):
        if not isinstance(saved, np.ndarray) or saved.dtype.kind not in "biuf":
            return False
        # An array that starts empty has yet to take its shape.
        same_rank = saved.ndim == fresh.ndim or (saved.ndim > 0 and not fresh.size)
        return same_rank and (saved.dtype.kind == fresh.dtype.kind or not saved.size)
    if isinstance(fresh, int | np.integer) and isinstance(saved, float):
        return False
    if isinstance(fresh, int | float | np.number | np.bool_):
        return isinstance(saved, int | float)
    if isinstance(fresh, list):  # the only ones hold sets of bits
        return isinstance(saved, list) and all(isinstance(item, int) for item in saved)
    return type(saved) is type(fresh)


def differences(old: Any, new: Any, place: str = "") -> Iterator[str]:
    """How two pieces of plain data differ, in words."""
    if old == new or (old, new) == (None, []):  # an empty field may be newer than the file
        return
    if isinstance(old, dict) and isinstance(new, dict) and "operations" not in new:
        for key in {**old, **new}:
            yield from differences(old.get(key), new.get(key), f"{place}.{key}" if place else key)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new) and isinstance(new[0], dict):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{place}[{index}]")
    elif isinstance(old, dict) and isinstance(new, dict) and old.get("operations") == new["operations"]:
        pairs = zip(np.ravel(np.array(old.get("constants"), object)), new["constants"], strict=False)
        changed = [f"{before} is now {after}" for before, after in pairs if before != after]
        yield f"in {place}, {changed[0]}" if changed else f"{place} computes something else"
    elif isinstance(new, dict) and "operations" in new:
        yield f"{place} computes something else"
    elif isinstance(new, list) and any(isinstance(item, dict) for item in new):
        yield f"{place} has other entries"
    else:
        yield f"{place} was {old!s:.120}, and is {new!s:.120}"
