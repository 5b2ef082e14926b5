"""A CUDA program that needs only the driver. It does what its arguments say, in order."""

import ctypes
import json
import os
import sys
import time
import uuid
from pathlib import Path

# Each thread writes 42 to the address that it is given.
KERNEL = b"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry answer(.param .u64 place) {
    .reg .b64 %address;
    ld.param.u64 %address, [place];
    st.global.u32 [%address], 42;
    ret;
}
"""

cuda = ctypes.CDLL("libcuda.so.1")


def call(name, *arguments):
    if code := getattr(cuda, name)(*arguments):
        text = ctypes.c_char_p()
        cuda.cuGetErrorName(code, ctypes.byref(text))
        sys.exit(f"{name}: {text.value.decode()}")


def get(kind, name, *arguments):
    result = kind()
    call(name, ctypes.byref(result), *arguments)
    return result


def allocate(size):
    return get(ctypes.c_uint64, "cuMemAlloc_v2", ctypes.c_size_t(int(size)))


def launch(address, blocks=1):
    parameters = (ctypes.c_void_p * 1)(ctypes.addressof(address))
    call("cuLaunchKernel", kernel, blocks, 1, 1, 1, 1, 1, 0, None, parameters, None)
    call("cuCtxSynchronize")


def show():
    place = allocate(4)
    launch(place)
    answer = get(ctypes.c_uint32, "cuMemcpyDtoH_v2", place, ctypes.c_size_t(4)).value
    count = get(ctypes.c_int, "cuDeviceGetCount").value
    uuids = [get(ctypes.c_ubyte * 16, "cuDeviceGetUuid", index) for index in range(count)]
    uuids = [f"GPU-{uuid.UUID(bytes=bytes(it))}" for it in uuids]
    print(json.dumps({"answer": answer, "uuids": uuids}), flush=True)


def hold(name, work=lambda: time.sleep(0.02)):
    """Writes its pid to NAME.up, and stays until there is a NAME.go."""
    Path(f"{name}.part").write_text(str(os.getpid()))
    Path(f"{name}.part").rename(f"{name}.up")
    while not Path(f"{name}.go").exists():
        work()


def spin(name):
    place = allocate(4)
    hold(name, lambda: launch(place, blocks=1 << 22))


def crash():
    launch(ctypes.c_uint64(0))


call("cuInit", 0)
call("cuCtxSetCurrent", get(ctypes.c_void_p, "cuDevicePrimaryCtxRetain", 0))
module = get(ctypes.c_void_p, "cuModuleLoadData", KERNEL)
kernel = get(ctypes.c_void_p, "cuModuleGetFunction", module, b"answer")
steps = {step.__name__: step for step in (allocate, show, hold, spin, crash)}
for step in sys.argv[1:]:
    name, *values = step.split("=")
    steps[name](*values)
