"""`sae clean`: what the given settings do not use."""

from pathlib import Path

from rich.filesize import decimal

from pipeline.cli.terminal import bytes_in, print_table
from pipeline.jobs.atomic import LEFTOVERS, final_path, remove, remove_whole
from pipeline.jobs.locks import RunLock, artifact_lock
from pipeline.jobs.manifest import MANIFEST, SPARE_MANIFEST
from pipeline.jobs.stages import STAGES
from pipeline.locations import CHECKPOINTS, RESULTS
from pipeline.plan.plan import Plan


def unused(plans: list[Plan]) -> list[Path]:
    """Artifacts, checkpoints and killed jobs' leftovers, but nothing foreign or still being written."""
    keys, found = {artifact.key for plan in plans for artifact in plan.artifacts.values()}, []
    for kind in (*STAGES, CHECKPOINTS):
        for path in sorted((RESULTS / kind).glob("*")):
            if path.match(LEFTOVERS):
                owner = final_path(path)
            elif path.name not in keys and _is_ours(path):
                owner = path
            else:
                continue
            if not artifact_lock(owner).is_taken():
                found.append(path)
    return found


def _is_ours(folder: Path) -> bool:
    if folder.parent.name == CHECKPOINTS:
        return any(folder.glob("*.fit*.safetensors*"))
    return any((folder / name).exists() for name in (MANIFEST, SPARE_MANIFEST))


def clean(plans: list[Plan], delete: bool) -> None:
    if not RESULTS.is_dir():
        print(f"{RESULTS.absolute()} holds no artifacts.")
        return
    lock = RunLock(RESULTS)
    if delete and not lock.acquire():
        raise lock.refusal()
    if delete:
        lock.sign()
    sizes = {path: bytes_in(path) for path in unused(plans)}
    print_table((decimal(size), path) for path, size in sizes.items())
    total = f"{len(sizes)} folder(s), {decimal(sum(sizes.values()))},"
    settings = f"these settings (preset {', '.join(plan.settings.preset for plan in plans)})"
    if not sizes:
        print(f"Everything is used by {settings}.")
    elif not delete:
        print(f"{total} are not used by {settings}. Nothing was removed: add --delete for that.")
    else:
        for path in sizes:
            (remove if path.match(LEFTOVERS) else remove_whole)(path)
            (RESULTS / "logs" / path.parent.name / f"{path.name}.log").unlink(missing_ok=True)
        print(f"Removed {total} that {settings} do not use.")
    lock.release()
