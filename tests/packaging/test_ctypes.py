"""Runs a timer from another language, through nothing but the exported names.

Usage: test_ctypes.py LIBRARY
"""

import sys
import time
from ctypes import CDLL, CFUNCTYPE, byref, c_char_p, c_int64, c_void_p

gyre = CDLL(sys.argv[1])
gyre.gyre_strerror.restype = c_char_p
fired = []
on_timer = CFUNCTYPE(None, c_void_p, c_void_p)(lambda loop, data: fired.append(data))

loop = c_void_p()
assert gyre.gyre_loop_new(byref(loop), None) == 0
start = time.monotonic()
assert gyre.gyre_call_after(None, loop, c_int64(20_000_000), on_timer, c_void_p(42), None) == 0
assert gyre.gyre_loop_run(loop) == 0
assert fired == [42] and time.monotonic() - start >= 0.02

error = gyre.gyre_call_after(None, loop, c_int64(0), None, None, None)
assert gyre.gyre_strerror(error) == b"fn must not be NULL"
gyre.gyre_loop_free(loop)
