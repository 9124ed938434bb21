/* A CUDA driver whose memory is the host's. FAKE_GPU names its GPUs, with commas, and CUDA_VISIBLE_DEVICES may pick one.
   A graph replays nothing, as if it had gone stale. A copy stands in for TensorRT's library, of version FAKE_TENSORRT. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int tensorrt(int part) {
    int version[4] = {10, 14, 1, 48};
    if (getenv("FAKE_TENSORRT")) sscanf(getenv("FAKE_TENSORRT"), "%d.%d.%d.%d", version, version + 1, version + 2, version + 3);
    return version[part];
}
int getInferLibVersion(void) { return tensorrt(0) * 10000 + tensorrt(1) * 100 + tensorrt(2); }
int getInferLibBuildVersion(void) { return tensorrt(3); }

int cuInit(unsigned flags) { return 0; }
int cuGetErrorName(int code, const char **name) { *name = "CUDA_ERROR_INVALID_DEVICE"; return 0; }
int cuDeviceGetCount(int *count) {
    *count = 1;
    for (char *at = getenv("FAKE_GPU"); *at && !getenv("CUDA_VISIBLE_DEVICES"); at++) *count += *at == ',';
    return 0;
}
int cuDeviceGet(int *device, int ordinal) {
    int count;
    cuDeviceGetCount(&count);
    *device = getenv("CUDA_VISIBLE_DEVICES") ? atoi(getenv("CUDA_VISIBLE_DEVICES")) : ordinal;
    return ordinal < count ? 0 : 101;
}
int cuDeviceGetName(char *name, int size, int device) {
    char *at = getenv("FAKE_GPU");
    while (device-- && strchr(at, ',')) at = strchr(at, ',') + 1;
    memcpy(name, at, strcspn(at, ","));
    return 0;
}
int cuDeviceGetUuid(char *uuid, int device) { memset(uuid, 7 + device, 16); return 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { *bytes = (size_t)24 << 30; return 0; }
int cuDeviceGetAttribute(int *value, int which, int device) { *value = which == 75 ? 8 : 6; return 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { return 0; }
int cuCtxSetCurrent(void *context) { return 0; }
int cuStreamCreate(void **stream, unsigned flags) { *stream = (void *)1; return 0; }
int cuStreamSynchronize(void *stream) { return 0; }
int cuMemAlloc_v2(void **address, size_t size) { *address = malloc(size); return 0; }
int cuMemFree_v2(void *address) { free(address); return 0; }
int cuMemcpyHtoDAsync_v2(void *to, void *from, size_t size, void *stream) { memcpy(to, from, size); return 0; }
int cuMemcpyDtoHAsync_v2(void *to, void *from, size_t size, void *stream) { memcpy(to, from, size); return 0; }
int cuMemsetD8Async(void *to, unsigned char value, size_t size, void *stream) { memset(to, value, size); return 0; }
int cuStreamBeginCapture_v2(void *stream, int mode) { return 0; }
int cuStreamEndCapture(void *stream, void **graph) { return 0; }
int cuGraphInstantiateWithFlags(void **executable, void *graph, uint64_t flags) { return 0; }
int cuGraphLaunch(void *executable, void *stream) { return 0; }
