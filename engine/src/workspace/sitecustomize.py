"""Makes Python import the workspace's code where an editable install points at the project's.

Python runs this at start, after the `.pth` files. It lies beside links to the workspace and to each copy of the project.
"""

import os
import sys
from importlib.machinery import PathFinder

HERE = os.path.dirname(os.path.abspath(__file__))
WORKSPACE = os.readlink(os.path.join(HERE, "workspace.link"))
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


def run_original() -> None:
    """This file hides any other of its name, which would have run."""
    spec = PathFinder.find_spec("sitecustomize", sys.path)
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


sys.path[:] = [redirect(path) for path in sys.path if path != HERE]
for hook in [*sys.meta_path, *(module for name, module in sys.modules.items() if name.startswith("__editable__"))]:
    redirect_tables(hook)
run_original()
