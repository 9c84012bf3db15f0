"""Makes Python import the workspace's code where the project's is installed, editable or as a copy.

Python runs this at start, after the `.pth` files. It lies beside links to the workspace and to each copy of the project,
and one that spells the project's name.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

HERE = os.path.dirname(os.path.abspath(__file__))
WORKSPACE = os.readlink(os.path.join(HERE, "workspace.link"))
NAME = os.readlink(os.path.join(HERE, "name.link"))
PROJECTS = [os.readlink(os.path.join(HERE, name)) for name in os.listdir(HERE) if name.startswith("project.")]


def lies_in(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)


def redirect(path: str) -> str:
    """The workspace's counterpart of a path in the project. An environment that is installed there stays."""
    if not os.path.isabs(path):
        return path
    real = os.path.realpath(path)
    project = max((folder for folder in PROJECTS if lies_in(real, folder)), key=len, default="")
    environments = (os.path.realpath(prefix) for prefix in (sys.prefix, sys.base_prefix))
    if not project or lies_in(real, os.path.dirname(WORKSPACE)) or "site-packages" in real.split(os.sep):
        return path
    if any(lies_in(real, prefix) and not lies_in(project, prefix) for prefix in environments):
        return path
    return WORKSPACE + real[len(project) :]


def redirect_tables(holder: object) -> None:
    """Import hooks keep tables from a module's name to its path, or to a list of them."""
    for name, table in list(getattr(holder, "__dict__", {}).items()):
        if isinstance(table, dict) and not name.startswith("__"):
            for module, place in table.items():
                if isinstance(place, str):
                    table[module] = redirect(place)
                elif isinstance(place, (list, set)):
                    table[module] = type(place)(redirect(path) if isinstance(path, str) else path for path in place)


def read(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def source_of_copy(info: str) -> str:
    """The workspace's folder for the code that was copied with this `.dist-info`. Empty where that is not ours."""
    name = os.path.basename(info)[: -len(".dist-info")].rpartition("-")[0]
    is_ours = name.lower().replace(".", "_").replace("-", "_") == NAME
    origin = read(os.path.join(info, "direct_url.json"))
    if '"dir_info"' not in origin:
        return WORKSPACE if is_ours else ""
    import json
    from urllib.parse import unquote, urlsplit

    about = json.loads(origin)
    folder = os.path.realpath(unquote(urlsplit(about["url"]).path))
    is_here = lies_in(redirect(folder), WORKSPACE)
    if not about["dir_info"].get("editable"):
        return redirect(folder) if is_here else WORKSPACE if is_ours else ""
    if is_ours and not is_here:
        # The environment was made for another checkout of the project.
        PROJECTS.append(folder)
    return ""


class VersionFiles:
    """Finds in an installed copy the one module that the workspace may lack: the version, which the build wrote."""

    def __init__(self, site: str, packages: "set[str]") -> None:
        self.site, self.packages = site, packages

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        *parents, last = name.split(".")
        if not parents or parents[0] not in self.packages or "version" not in last:
            return None
        return PathFinder.find_spec(name, [os.path.join(self.site, *parents)])


def outrank_copies(site: str) -> None:
    """Puts the workspace's code ahead of each copy of it in `site`, such as `pip install .` makes."""
    for info in (os.path.join(site, name) for name in os.listdir(site) if name.endswith(".dist-info")):
        folder = source_of_copy(info)
        if not os.path.isdir(folder):
            continue
        files = [line.partition(",")[0] for line in read(os.path.join(info, "RECORD")).splitlines()]
        modules = [path for path in files if path.endswith(".py") and not path.startswith("..")]
        inner = sorted(name for name in os.listdir(folder) if name != "build" and not name.startswith("."))
        holders = [os.path.normpath(os.path.join(folder, name)) for name in ["src", ".", *inner]]
        for holder in holders:
            if any(os.path.isfile(os.path.join(holder, module)) for module in modules):
                sys.path.insert(sys.path.index(site), holder)
                sys.meta_path.append(VersionFiles(site, {module.partition("/")[0] for module in modules}))
                break


def add_closed_paths(site: str) -> None:
    """Python passes over a line of a `.pth` file whose folder it cannot see, as the project's in the sandbox."""
    for name in sorted(name for name in os.listdir(site) if name.endswith(".pth")):
        for line in read(os.path.join(site, name)).splitlines():
            path = os.path.normpath(os.path.join(site, line.rstrip()))
            if not line.startswith(("#", "import ", "import\t")) and path not in sys.path and redirect(path) != path:
                sys.path.append(path)


def run_original() -> None:
    """This file hides any other of its name, which would have run."""
    spec = PathFinder.find_spec("sitecustomize", sys.path)
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


for entry in list(sys.path):
    if entry.endswith(("site-packages", "dist-packages")) and os.access(entry, os.R_OK):
        outrank_copies(entry)
        add_closed_paths(entry)
sys.path[:] = [redirect(path) for path in sys.path if path != HERE]
for hook in [*sys.meta_path, *(module for name, module in sys.modules.items() if name.startswith("__editable__"))]:
    redirect_tables(hook)
run_original()
