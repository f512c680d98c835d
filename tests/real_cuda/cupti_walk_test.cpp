// The real CUPTI agrees with the fake about record sizes and names. The fake is linked in, and the real
// library is opened beside it; these of its functions need no driver.
#include "tests/fake_cuda/tests/tracer.hpp"

#include <dlfcn.h>
#include <set>

template <class Function>
static Function *real_function(Function *fake, const char *name)
{
    const char *path = getenv("REAL_CUPTI");
    void *library = path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : nullptr;
    CHECK(library);
    auto *real = reinterpret_cast<Function *>(dlsym(library, name));
    CHECK(real && real != fake);
    return real;
}
#define REAL(name) real_function(name, #name)

TEST(real_cupti_finds_the_same_records)
{
    Gpu gpu;
    Tracer tracer(2048);
    LibraryUse use = {pinned_float(1)};
    for (int round = 0; round < 20; round++) {
        CUdeviceptr value = gpu.upload({0});
        OK(cuMemsetD32Async(value, 0, 1, gpu.stream));
        OK(gpu.launch("add", {1, 1}, value, 1, 1.0f));
        OK(launch_doubling(gpu.stream, use));
        OK(gpu.wait());
        OK(cuptiActivityFlushAll(0));
    }
    std::set<CUpti_ActivityKind> kinds;
    for (Tracer::Bytes &buffer : tracer.buffers) {
        std::vector<CUpti_Activity *> records = Tracer::walk(buffer, REAL(cuptiActivityGetNextRecord));
        CHECK(records == Tracer::walk(buffer, cuptiActivityGetNextRecord));
        for (const CUpti_Activity *record : records)
            kinds.insert(CUpti_ActivityKind(record->kind));
    }
    EQUAL(kinds.size(), 6);
    EQUAL(tracer.kernels().size(), 40);
}

TEST(real_cupti_has_the_same_version_and_names)
{
    uint32_t fake_version, real_version;
    OK(cuptiGetVersion(&fake_version));
    OK(REAL(cuptiGetVersion)(&real_version));
    EQUAL(fake_version, real_version);

    const char *fake_name, *real_name;
    const std::pair<CUpti_CallbackDomain, uint32_t> calls[] = {
        {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuMemAlloc_v2},
        {CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000},
    };
    for (auto [domain, callback_id] : calls) {
        OK(cuptiGetCallbackName(domain, callback_id, &fake_name));
        OK(REAL(cuptiGetCallbackName)(domain, callback_id, &real_name));
        CHECK(strcmp(fake_name, real_name) == 0);
    }
    OK(cuptiGetResultString(CUPTI_ERROR_INSUFFICIENT_PRIVILEGES, &fake_name));
    OK(REAL(cuptiGetResultString)(CUPTI_ERROR_INSUFFICIENT_PRIVILEGES, &real_name));
    CHECK(strcmp(fake_name, real_name) == 0);
}
