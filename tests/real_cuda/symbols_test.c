/* Every symbol that we load, looked up in NVIDIA's own libraries. The driver's stub has the driver's. */
#include "tests/c/testing.h"

#include "device/compiler.h"
#include "device/cuda/driver.h"
#include "device/cuda/libraries.h"
#include "trace/cupti/api.h"

#include <cudaProfiler.h>
#include <string.h>

#include <nvrtc.h>

#define SAME_TYPE(name, ...)                                                                                 \
    _Static_assert(__builtin_types_compatible_p(__typeof__(&(name)), __typeof__((gh_nvrtc){0}.name)), #name);
GH_NVRTC_FUNCTIONS(SAME_TYPE)
_Static_assert(GH_NVRTC_INVALID_OPTION == (int)NVRTC_ERROR_INVALID_OPTION &&
                   GH_NVRTC_COMPILATION_FAILED == (int)NVRTC_ERROR_COMPILATION,
               "codes");

static void expect_all(const gh_library *library, const gh_symbol *symbols, void *table)
{
    assert_null(strstr(library->path, "fake_cuda"));
    assert_ok(gh_library_bind(library, symbols, table));
}

static void the_driver_has_every_symbol(void **state)
{
    gh_library stub;
    assert_ok(gh_library_open(DRIVER_STUB, &stub));
    expect_all(&stub, gh_driver_symbols, &gh_cu);
    expect_all(&stub, gh_driver_kernel_symbols, &gh_cu);
    assert_int_equal(gh_library_bind(&stub, (gh_symbol[]){{"cuMemAlloc_v9", 0}, {0}}, &gh_cu), GH_ERR_DEVICE);
}

/* Where cuda.h renames a function, its own name is that of an obsolete ABI. cuEventElapsedTime is meant: both
 * generations have one prototype, and drivers before 12.8 lack the newer. */
#define TEXT(name) #name
#define EXPECT_CURRENT(field, name, type)                                                                    \
    if (strcmp(#field, "event_elapsed") != 0)                                                                \
        assert_string_equal(#name, TEXT(name));                                                              \
    _Static_assert(__builtin_types_compatible_p(__typeof__(&(name)), type), #name " has another type");

static void no_driver_symbol_is_obsolete(void **state)
{
    GH_DRIVER_FUNCTIONS(EXPECT_CURRENT)
    GH_DRIVER_KERNEL_FUNCTIONS(EXPECT_CURRENT)
}

static void the_libraries_have_every_symbol(void **state)
{
    gh_cu.cuda_version = CUDA_VERSION;
    assert_ok(gh_cublaslt_load());
    assert_ok(gh_cudnn_load());
    assert_ok(gh_nvrtc_load());
    assert_ok(gh_cupti_load(CUDA_VERSION));
    expect_all(&gh_cublaslt_library, gh_cublaslt_symbols, &gh_lt);
    expect_all(&gh_cudnn_library, gh_cudnn_symbols, &gh_dnn);
    expect_all(&gh_nvrtc_library, gh_nvrtc_symbols, &(gh_nvrtc){0});
    expect_all(&gh_cupti_library, gh_cupti_symbols, &gh_cupti);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_driver_has_every_symbol),
        cmocka_unit_test(no_driver_symbol_is_obsolete),
        cmocka_unit_test(the_libraries_have_every_symbol),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
