import errno
import signal
import time
from contextlib import closing

import psutil
import pytest

from harness.isolation.children import Child, ChildError, ForkServer, Limits


@pytest.fixture(scope="module")
def server():
    with closing(ForkServer("builtins")) as server:
        yield server


def run(server, code, **limits):
    with closing(Child(server, Limits(**limits))) as child:
        return child.ask("eval", code, {})


def has_ended(pid):
    for _ in range(200):
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.02)
    return False


@pytest.mark.parametrize(
    ("code", "limits", "status", "cause"),
    [
        ("1 / 0", {}, "failed", "ZeroDivisionError"),
        ("__import__('sys').exit(4)", {}, "failed", "SystemExit: 4"),
        ("__import__('ctypes').string_at(0)", {}, "crashed", signal.SIGSEGV.name),
        ("sum(range(10**14))", {"seconds": 0.2}, "timeout", "0.2 s"),
        ("b'x' * 2**27, __import__('time').sleep(60)", {"memory_bytes": 2**26}, "out_of_memory", "GiB"),
    ],
)
def test_a_fault_costs_only_that_child(server, code, limits, status, cause):
    with pytest.raises(ChildError, match=cause) as caught:
        run(server, code, **limits)
    assert caught.value.status == status
    assert run(server, "6 * 7") == 42


@pytest.mark.parametrize(
    "code",
    [
        "open('/dev/full', 'wb', buffering=0).write(b'x')",
        "__import__('numpy').ones(99999).tofile('/dev/full')",
    ],
)
def test_a_full_disk_is_not_the_childs_fault(server, code):
    with pytest.raises(OSError) as caught:
        run(server, code)
    assert caught.value.errno == errno.ENOSPC


def test_what_a_child_starts_ends_with_it(server):
    assert has_ended(run(server, "__import__('subprocess').Popen(['sleep', '60']).pid"))


def test_children_end_with_their_server():
    server = ForkServer("builtins")
    child = Child(server, Limits())
    server.close()
    assert has_ended(child.pid)
