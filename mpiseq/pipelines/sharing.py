"""Making files, folders and the contents of archives available to every rank, in one folder."""

import filecmp
import shutil
import tempfile
from collections.abc import Sequence
from itertools import filterfalse
from pathlib import Path

from mpiseq.engine.job import Job
from mpiseq.engine.staging import stage_on_node
from mpiseq.errors import InputError, ResourceError
from mpiseq.formats.archives import extract, is_archive
from mpiseq.pipelines import transfer
from mpiseq.storage.urls import Location
from mpiseq.system import folders

_GROUP = "/shared"


def share(job: Job, locations: Sequence[Location]) -> Path:
    """An absolute folder with each file and folder under its own name, and each archive's contents.

    All ranks call this together, with the same locations, and only read the folder. It lasts until the launch
    ends. A URL is fetched once, into OUT/inputs. With `--scratch`, one rank on each node copies and unpacks
    to that disk. Without, the root unpacks under OUT/work, and links to the rest. Two files may have one name
    only if they are the same, like the taxonomy files in each volume of NCBI's databases.
    """
    paths = [transfer.fetch(job, location) for location in locations]
    archives, trees, files = job.on_root(lambda: _by_kind(paths))
    if job.options.scratch is None:
        folder = job.world.broadcast(lambda: _assemble(job, _folder_in_out(job), archives, trees + files, []))
        _check_in_view(job, [folder, *trees, *files])
        return folder
    _check_in_view(job, archives + trees if job.is_node_leader else [])
    if files:
        copies = stage_on_node(job, files)
        files = [copies / path.name for path in files]
    own = _assemble(job, job.scratch, archives, files, trees) if job.is_node_leader else None
    leaders = job.world.all_gather(own)[job.node.leader]
    assert leaders
    return leaders


def _by_kind(paths: Sequence[Path]) -> tuple[list[Path], list[Path], list[Path]]:
    archives: list[Path] = []
    trees: list[Path] = []
    files: list[Path] = []
    names: dict[str, Path] = {}
    for path in dict.fromkeys(
        path.resolve() if path.name in ("", "..") else path.absolute() for path in paths
    ):
        if not path.is_dir() and not path.is_file():
            raise InputError(f"{path} is missing, or is neither a file nor a folder.")
        if path.is_file() and is_archive(path.name):
            archives.append(path)
            continue
        if names.setdefault(path.name, path) != path:
            raise InputError(f"{names[path.name]} and {path} have the same name. Rename one.")
        (trees if path.is_dir() else files).append(path)
    return archives, trees, files


def _folder_in_out(job: Job) -> Path:
    """Those of killed launches go, since nothing vouches for them."""
    folder = job.store.group_folder(_GROUP) / job.launch
    if not folder.exists():
        job.threads.run(lambda: job.store.remove_group(_GROUP))
        folder.mkdir(parents=True)
        job.cleanup.callback(job.store.remove_group, _GROUP)
    return folder


def _assemble(
    job: Job, parent: Path, archives: Sequence[Path], linked: Sequence[Path], copied: Sequence[Path]
) -> Path:
    place = Path(tempfile.mkdtemp(dir=parent)).absolute()
    folder = place / "shared"
    folder.mkdir()
    drafts = {archive: place / str(number) for number, archive in enumerate(archives)}
    list(job.threads.map(lambda archive: extract(archive, drafts[archive]), archives))

    def bring_together() -> None:
        for archive, draft in drafts.items():
            _move_contents(draft, folder, archive)
        for path in [*linked, *copied]:
            if (folder / path.name).exists():
                raise InputError(f"{path.name} is both given and in an archive. Leave one out.")
            if path in copied:
                _copy_tree(path, folder / path.name, job)
            else:
                (folder / path.name).symlink_to(path)

    job.threads.run(bring_together)
    return folder


def _copy_tree(tree: Path, copy: Path, job: Job) -> None:
    """Not `shutil.copytree`, whose copy of a read-only folder could not be removed."""
    copy.mkdir()
    for path in tree.iterdir():
        if path.is_file():
            shutil.copy2(path, copy / path.name)
        elif path.is_symlink() or not path.is_dir() or path.samefile(job.out) or path.samefile(job.scratch):
            (copy / path.name).symlink_to(path)
        else:
            _copy_tree(path, copy / path.name, job)


def _move_contents(source: Path, folder: Path, archive: Path) -> None:
    for path in list(source.iterdir()):
        target = folder / path.name
        if not target.exists() and not target.is_symlink():
            path.rename(target)
        elif all(one.is_dir() and not one.is_symlink() for one in (path, target)):
            _move_contents(path, target, archive)
        elif not (path.is_file() and target.is_file() and filecmp.cmp(path, target, shallow=False)):
            raise InputError(f"{archive} and an archive before it hold different files named {path.name}.")


def _check_in_view(job: Job, paths: Sequence[Path]) -> None:
    if path := job.threads.run(lambda: next(filterfalse(folders.comes_into_view, paths), None)):
        raise ResourceError(f"{job.world.host} cannot see {path}. Keep it in a folder that all hosts share.")
