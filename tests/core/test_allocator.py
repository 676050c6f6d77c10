import platform
import subprocess
import sys

import pytest

PROBE = """
from thyrofed.allocator import keep_freed_memory, return_freed_memory

def resident_after_a_large_block():
    b"x" * 10**8
    return resident()

def resident():
    return int(open("/proc/self/statm").read().split()[1]) * __import__("mmap").PAGESIZE

before = resident_after_a_large_block()
keep_freed_memory()
assert 9e7 < resident_after_a_large_block() - before < 1.1e8
assert resident_after_a_large_block() - before < 1.1e8
return_freed_memory()
assert resident() - before < 1e7
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators are left as they are")
def test_a_freed_block_is_used_again_until_it_is_returned():
    subprocess.run([sys.executable, "-c", PROBE], check=True)
