"""The tests of a file share one guest. A file's FABRIC, if it has one, holds the arguments for rig.Fabric."""

import contextlib
import os

import pytest
from rig import Fabric, Unavailable


@pytest.fixture(scope="module")
def boot():
    """Takes Guest or Fabric, and its arguments. The guest lasts for the file."""
    with contextlib.ExitStack() as stack:

        def make(kind, **arguments):
            try:
                return stack.enter_context(kind(**arguments))
            except Unavailable as reason:
                (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(reason))

        yield make


@pytest.fixture(scope="module")
def shared_fabric(request, boot):
    return boot(Fabric, **getattr(request.module, "FABRIC", {}))


@pytest.fixture
def fabric(shared_fabric):
    """With OpenSM and IPoIB up, and no daemon."""
    yield shared_fabric
    if problems := shared_fabric.reset():
        pytest.fail("\n".join(problems), pytrace=False)


@pytest.fixture(params=["kernel", "socket"])
def hosts(request, fabric):
    """The hosts, with the one that is to ask first: node0, which the kernel serves, or node1, which it cannot."""
    one, two, *others = fabric.hosts
    if request.param == "kernel":
        return [one, two, *others]
    two.options["librdmacm"] = "socket"
    return [two, one, *others]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if report.failed and call.when == "call" and "fabric" in item.funcargs:
        report.sections.append(("logs", item.funcargs["fabric"].logs()))
