"""Check what the user asks for, against the input and against what the run folder already holds.

Nothing here starts Ray or writes to the run folder, and torch is imported only to try a reused
generator, so a mistake is reported within moments.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dialaug import tracking
from dialaug.corpus.intake import Intake, take_in
from dialaug.corpus.run_folder import RunFolder
from dialaug.corpus.storage import Place, reachable
from dialaug.errors import InputError, PathLike, require_count
from dialaug.recipe import Facts, Flat, Recipe, checked, resolve


@dataclass(frozen=True)
class Order:
    run: RunFolder
    request: Flat
    """The settings that the user chose, with those that a reused generator fixes."""
    intake: Intake
    workers: int | None
    generator: Place | None
    generator_digest: str | None
    manifest: dict[str, Any] | None
    """Of the run to resume; None for a new run."""


def place_order(
    sources: dict[str, Any],
    run: RunFolder,
    request: Flat,
    workers: int | None,
    generator: PathLike | Place | None,
    spool: Path,
) -> Order:
    """`sources` has the corpus, valid and test. The cheap checks come before they are read."""
    require_count("--workers", workers)
    manifest = run.read_manifest()
    folder = digest = None
    if generator is not None:
        folder, digest, request = _reuse(reachable(generator, "--generator"), request)
    options = resolve(request, Facts()).input
    if manifest:
        _check_same_settings(run, manifest, request, digest)
    intake = take_in(sources["corpus"], options, spool, sources["valid"], sources["test"], run.path)
    if manifest and manifest["corpus_digest"] != intake.digest:
        raise _used(run, "from other pairs than were read now")
    return Order(run, request, intake, workers, folder, digest, manifest)


def lasting_place(given: PathLike) -> Place:
    """Where a job is to write. It must be reachable, and both it and the MLflow store must outlast the job."""
    output = reachable(given, "-o")
    if isinstance(output, Path) and _is_temporary(output):
        raise InputError(
            f"{output} would be deleted with the Ray job's working directory. Give -o an absolute path or s3://."
        )
    if (store := tracking.local_store()) and _is_temporary(store):
        raise InputError(
            f"{store.name} would be deleted with the Ray job's working directory. Set MLFLOW_TRACKING_URI."
        )
    return output


def _is_temporary(path: Path) -> bool:
    """Whether a path is in the copy of `--working-dir` that a Ray job runs in."""
    return {"runtime_resources", "working_dir_files"} <= set(path.resolve().parts)


def _reuse(path: Place, request: Flat) -> tuple[Place, str, Flat]:
    from dialaug.models import stored

    folder = stored.folder_in(path)
    # A setting that is newer than the generator has the value that the generator was made with.
    made = Recipe.of(checked(stored.StoredGenerator.load(folder).settings, f"{folder / stored.CONFIG}: "))
    fixed = checked(made.of_generator())
    for key in fixed.keys() & request.keys():
        if fixed[key] != request[key]:
            raise InputError(f"{key} cannot be {request[key]}: the generator in {path} was trained with {fixed[key]}.")
    return folder, stored.digest(folder), request | fixed


def _check_same_settings(run: RunFolder, manifest: dict[str, Any], request: Flat, digest: str | None) -> None:
    """Compare the two requests, not the stored recipe, so that a release with new defaults still resumes."""
    if manifest["generator_digest"] != digest:
        raise _used(run, "with another generator")
    facts = Facts(**manifest["facts"])
    # A base model that was left open is chosen once, and a run begun in format 1 has no rare-text filter.
    chose = {} if "base_model" in manifest["request"] else {"base_model": manifest["recipe"].get("base_model")}
    chose |= {} if "distil.rare" in manifest["recipe"] else {"distil.rare": False}
    before, now = (resolve(chose | asked, facts).flat() for asked in (manifest["request"], request))
    # How the input was read matters only through the pairs, which are compared themselves.
    changed = [key for key in now if before[key] != now[key] and not key.startswith("input.")]
    chosen = [key for key in changed if key in request or key in manifest["request"]]
    if changed:
        raise _used(run, "with " + ", ".join(f"{key}={before[key]} (now {now[key]})" for key in chosen or changed))


def _used(run: RunFolder, how: str) -> InputError:
    return InputError(f"{run.path} holds a run made {how}. Repeat its command to resume it, or choose another -o.")
