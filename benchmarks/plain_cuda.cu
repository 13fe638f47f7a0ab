// What the suite's CUDA-only benchmarks measure, written plainly. Prints: name, bytes, median in nanoseconds.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda.h>
#include <vector>

#define CHECK(call) if (int status = (call)) fprintf(stderr, "%s: %d\n", #call, status), exit(1)

const unsigned STOP = ~0u;
const long long LIFETIME = 10000000000LL;  // in clock cycles, so several seconds

__global__ void answer(volatile unsigned *flag, volatile unsigned *reply) {
    long long start = clock64();
    for (unsigned last = 0, value; (value = *flag) != STOP && clock64() - start < LIFETIME;)
        if (value != last) *reply = last = value;
}

// Its loop is bounded by `count`.
__global__ void copy(uint4 *__restrict__ to, const uint4 *__restrict__ from, size_t count) {
    size_t stride = gridDim.x * blockDim.x, at = blockIdx.x * blockDim.x + threadIdx.x;
    for (; at + 3 * stride < count; at += 4 * stride) {
        uint4 a = from[at], b = from[at + stride], c = from[at + 2 * stride], d = from[at + 3 * stride];
        to[at] = a, to[at + stride] = b, to[at + 2 * stride] = c, to[at + 3 * stride] = d;
    }
    for (; at < count; at += stride) to[at] = from[at];
}

double now() {
    return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void print(const char *name, size_t size, std::vector<double> times) {
    std::sort(times.begin(), times.end());
    printf("%s %zu %.1f\n", name, size, times[times.size() / 2]);
}

template <class Call> void on_the_cpu(const char *name, size_t size, Call call) {
    std::vector<double> times;
    for (double first = now(), start = first; start - first < 1e8; start = now()) {
        for (int i = 0; i < 10; i++) call();
        times.push_back((now() - start) / 10);
    }
    print(name, size, times);
}

template <class Call> void on_the_gpu(const char *name, size_t size, Call call) {
    cudaEvent_t events[17];
    for (auto &event : events) CHECK(cudaEventCreate(&event));
    for (auto &event : events) call(), cudaEventRecord(event);
    CHECK(cudaDeviceSynchronize());
    std::vector<double> times;
    for (int i = 0; i < 16; i++) {
        float milliseconds;
        CHECK(cudaEventElapsedTime(&milliseconds, events[i], events[i + 1]));
        times.push_back(milliseconds * 1e6);
    }
    print(name, size, times);
}

void ping_pong() {
    unsigned *flag, *reply, sequence = 0;
    CHECK(cudaMallocHost(&flag, 4096));
    CHECK(cudaMallocHost(&reply, 4096));
    *flag = *reply = 0;
    answer<<<1, 1>>>(flag, reply);
    double deadline = now() + 3e9;
    on_the_cpu("ping_pong_host", 0, [&] {
        *(volatile unsigned *)flag = ++sequence;
        for (unsigned spins = 1; *(volatile unsigned *)reply != sequence; spins++)
            if (spins % 65536 == 0) CHECK(now() > deadline);
    });
    *(volatile unsigned *)flag = STOP;
    CHECK(cudaDeviceSynchronize());
}

void copies() {
    const size_t large = 256 << 20;
    uint4 *first, *second;
    unsigned *host;
    int processors;
    CHECK(cudaMalloc(&first, large));
    CHECK(cudaMalloc(&second, large));
    CHECK(cudaMallocHost(&host, 16 << 20));
    CHECK(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
    for (size_t size : {4, 4 << 10, 128 << 10, 16 << 20}) {
        on_the_cpu("cuMemcpy_H2D", size, [&] { CHECK(cuMemcpy((CUdeviceptr)first, (CUdeviceptr)host, size)); });
        on_the_cpu("cuMemcpy_D2H", size, [&] { CHECK(cuMemcpy((CUdeviceptr)host, (CUdeviceptr)first, size)); });
    }
    on_the_gpu("peer_write_memcpy", large, [&] { cudaMemcpyAsync(second, first, large, cudaMemcpyDeviceToDevice); });
    on_the_gpu("peer_write_kernel_128bit_512", large, [&] { copy<<<processors, 512>>>(second, first, large / 16); });
}

int main(int count, char **arguments) { count > 1 && !strcmp(arguments[1], "ping-pong") ? ping_pong() : copies(); }
