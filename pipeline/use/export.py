"""Copy a model with all that it needs into one folder."""

import shutil
from pathlib import Path

from pipeline.errors import PipelineError
from pipeline.jobs.atomic import atomic_folder
from pipeline.jobs.manifest import MANIFEST, read_json, read_manifest, write_json
from pipeline.locations import DESCRIPTION, WEIGHTS
from pipeline.use.recipe import EXPORT, find_recipe


def export(model: Path, folder: Path) -> None:
    recipe, folder = find_recipe(model), folder.expanduser().resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir()) or folder == Path.cwd()):
        raise PipelineError(f"{folder} exists already. Name a new folder.")
    exported = recipe.folder / EXPORT
    if exported.exists():
        origin = read_json(exported)["origin"]
    else:
        origin = {
            key: read_manifest(recipe.folder)[key] for key in ("stage", "settings", "versions", "finished")
        }
    with atomic_folder(folder) as out:
        for name, part in recipe.parts.items():
            shutil.copytree(
                part, out / name, ignore=shutil.ignore_patterns(MANIFEST, f".{MANIFEST}", ".snakemake*")
            )
        for name in (WEIGHTS, "metrics.json"):
            if name == WEIGHTS or (recipe.folder / name).exists():
                shutil.copyfile(recipe.folder / name, out / name)
        write_json(out / DESCRIPTION, read_json(recipe.folder / DESCRIPTION) | {"frozen_encoder": None})
        write_json(out / EXPORT, recipe.description() | {"origin": origin})
