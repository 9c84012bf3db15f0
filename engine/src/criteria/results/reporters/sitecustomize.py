"""Tells `pipe` each test's result under pytest and unittest. Python loads it at start, from PYTHONPATH.

It prints nothing and changes no option. The first runner in a process writes a log that `log.rs` reads, and takes
this file out of the environment, so that runners which its tests start do not count.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

HERE = os.path.dirname(__file__)
VARIABLE = "_PIPE_TEST_RESULTS"
# The options with which pytest runs no test.
PYTEST_LISTINGS = ("cacheshow", "collectonly", "help", "markers", "setuponly", "showfixtures", "version")


class Log:
    """One run of a runner. While it is open, no other can be."""

    def __init__(self) -> None:
        import json
        import time

        # Taken now, since tests replace such functions with mocks.
        self.encode, self.write_bytes = json.JSONEncoder().encode, os.write
        self.path = f"{HERE}/{time.time_ns()}-{os.getpid()}.jsonl"
        self.file = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        del os.environ[VARIABLE]
        others = [path for path in os.environ.pop("PYTHONPATH", HERE).split(os.pathsep) if path != HERE]
        if others:
            os.environ["PYTHONPATH"] = os.pathsep.join(others)

    @staticmethod
    def open() -> Log | None:
        try:
            return Log() if VARIABLE in os.environ else None
        except OSError:
            return None

    def write(self, **record: object) -> None:
        try:
            self.write_bytes(self.file, (self.encode(record) + "\n").encode())
        except OSError:
            return  # The log then lacks its end, which says enough.

    def synthetic(self, scope: str, what: str, outcome: str, message: str = "") -> None:
        self.write(name=f"{scope} ({what})".lstrip(), outcome=outcome, message=message, is_synthetic=True)

    def close(self, is_complete: bool) -> None:
        self.write(is_complete=is_complete)
        announce(os.environ)

    def discard(self) -> None:
        os.remove(self.path)
        announce(os.environ)


def announce(env: Any) -> None:
    paths = env["PYTHONPATH"].split(os.pathsep) if env.get("PYTHONPATH") else []
    env["PYTHONPATH"] = os.pathsep.join([HERE, *(path for path in paths if path != HERE)])
    env[VARIABLE] = HERE


def describe(error: BaseException) -> str:
    import traceback

    lines = "".join(traceback.format_exception_only(type(error), error)).splitlines()
    return next((line for line in lines if not line.startswith(" ")), "")


class PytestPlugin:
    def __init__(self, log: Log, config: Any) -> None:
        self.log, self.config = log, config
        self.finished = 0
        self.is_complete = False

    def name(self, nodeid: str) -> str:
        return f"{getattr(self.config, 'rootpath', None) or self.config.rootdir}/{nodeid}"

    @staticmethod
    def message(report: Any) -> str:
        if not report.failed:
            return ""
        text: str = report.longreprtext
        crash = getattr(report.longrepr, "reprcrash", None)
        errors = [line[1:] for line in text.splitlines() if line.startswith("E ")]
        # A doctest has neither.
        rest = errors[-1] if errors else text[max(text.find("Expected"), 0) :][:1000]
        return str(crash.message).partition("\n")[0] if crash else rest

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            scope = self.name(report.nodeid) if report.nodeid not in ("", ".") else ""
            scope += "/" if os.path.isdir(scope) else ""
            self.log.synthetic(scope, "collection", report.outcome, self.message(report))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.log.write(id=nodeid, name=self.name(nodeid))

    def pytest_runtest_logreport(self, report: Any) -> None:
        is_subtest = hasattr(report, "context")
        if report.failed or (not is_subtest and (report.skipped or (report.passed and report.when == "call"))):
            name = self.name(report.nodeid)
            self.log.write(id=report.nodeid, name=name, outcome=report.outcome, message=self.message(report))
        # pytest-xdist reports a worker's crash in no phase.
        self.finished += report.when not in ("setup", "call")

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        passed_failed_or_empty = (0, 1, 5)
        self.is_complete = exitstatus in passed_failed_or_empty and self.finished >= session.testscollected

    def pytest_unconfigure(self) -> None:
        self.log.close(self.is_complete)


def watch_pytest(module: Any) -> None:
    parse = module.Config.parse

    def parse_with_plugin(config: Any, *args: Any, **keys: Any) -> Any:
        log = Log.open()
        if not log:
            return parse(config, *args, **keys)
        try:
            parse(config, *args, **keys)
        except module.ConftestImportFailure as error:
            log.synthetic("", "conftest.py", "failed", describe(error.__cause__ or error))
            log.close(False)
            raise
        if any(getattr(config.option, name, None) for name in PYTEST_LISTINGS):
            log.discard()
        else:
            config.pluginmanager.register(PytestPlugin(log, config), "pipe-test-results")
        return None

    module.Config.parse = parse_with_plugin


def watch_result(log: Log, result: Any) -> Any:
    """Has a `unittest.TestResult` of any class write to the log too."""
    script = getattr(sys.modules["__main__"], "__file__", "")

    def record(outcome: str | None, test: Any, detail: Any = None) -> None:
        name = getattr(test, "test_case", test).id()
        message = describe(detail[1]) if outcome == "failed" and detail else ""
        hook, _, scope = name.replace("(__main__.", f"({script}::").partition(" (")
        if name.startswith("unittest.loader."):
            if outcome:
                cause = str(detail[1]).strip().rpartition("\n")[2] if message else ""
                log.synthetic(name.split(".", 3)[3], "import", outcome, cause)
        elif type(test).__name__ == "_ErrorHolder":
            log.synthetic(scope.rstrip(")").replace("__main__", script), hook, outcome or "failed", message)
        elif outcome == "failed" or not hasattr(test, "test_case"):
            shown = name.replace("__main__.", f"{script}::")
            log.write(id=f"{name} {id(test)}", name=shown, outcome=outcome, message=message)

    def also(method: str, action: Callable[..., None]) -> None:
        own = getattr(result, method, None)

        def both(*args: Any) -> Any:
            action(*args)
            return own and own(*args)

        if own:
            setattr(result, method, both)

    def recorder(outcome: str | None) -> Callable[..., None]:
        return lambda test, detail=None: record(outcome, test, detail)

    also("startTest", recorder(None))
    also("addSuccess", recorder("passed"))
    for method in ("addFailure", "addError", "addUnexpectedSuccess"):
        also(method, recorder("failed"))
    for method in ("addSkip", "addExpectedFailure"):
        also(method, recorder("skipped"))
    also("addSubTest", lambda test, _, error: record("failed", test, error) if error else None)
    return result


def watch_unittest(module: Any) -> None:
    run, parse_args = module.TextTestRunner.run, module.TestProgram.parseArgs

    def run_with_log(runner: Any, test: Any) -> Any:
        log = Log.open()
        if not log:
            return run(runner, test)
        make_result = runner._makeResult
        runner._makeResult = lambda: watch_result(log, make_result())
        result = run(runner, test)
        del runner._makeResult
        log.close(not result.shouldStop)
        return result

    def load_with_log(program: Any, argv: Any) -> None:
        """The tests are imported here, so a process that ends here has cut its run short."""
        log = Log.open()
        try:
            parse_args(program, argv)
        except Exception as error:
            if log:
                log.synthetic("", "import", "failed", describe(error))
            raise
        if log:
            log.discard()

    module.TextTestRunner.run, module.TestProgram.parseArgs = run_with_log, load_with_log


def watch_tox(module: Any) -> None:
    """tox gives its commands only the variables that it knows."""
    init = module.ExecuteRequest.__init__

    def init_with_variables(request: Any, *args: Any, **keys: Any) -> None:
        init(request, *args, **keys)
        if VARIABLE in os.environ:
            request.env = dict(request.env)
            announce(request.env)

    module.ExecuteRequest.__init__ = init_with_variables


WATCHERS = {"_pytest.config": watch_pytest, "unittest": watch_unittest, "tox.execute.request": watch_tox}


class Finder:
    """Calls a module's watcher once something has imported the module."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = PathFinder.find_spec(name, path, target) if name in WATCHERS else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_watch(module: Any) -> None:
                execute(module)
                try:
                    WATCHERS[module.__name__](module)
                except (KeyError, AttributeError):
                    return  # Another module of the same archive, or of the same name.

            spec.loader.exec_module = execute_and_watch
        return spec


def load_hidden_namesake() -> None:
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)


sys.path[:] = [path for path in sys.path if path != HERE]
if VARIABLE in os.environ:
    sys.meta_path.insert(0, Finder())
load_hidden_namesake()
