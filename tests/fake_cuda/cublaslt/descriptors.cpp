#include "descriptors.h"

#include <cstring>
#include <new>

using namespace fake_cublaslt;

namespace {

struct Field {
    void *value;
    size_t size_bytes;

    template <typename Value>
    Field(Value *field) : value(field), size_bytes(sizeof(Value))
    {
    }
};

[[noreturn]] void refuse_attribute(int attribute)
{
    refuse(CUBLAS_STATUS_INVALID_VALUE, "attribute %d is unknown, or the fake does not model it", attribute);
}

Field field_of(Layout &layout, int attribute)
{
    switch (attribute) {
    case CUBLASLT_MATRIX_LAYOUT_TYPE:
        return &layout.type;
    case CUBLASLT_MATRIX_LAYOUT_ORDER:
        return &layout.order;
    case CUBLASLT_MATRIX_LAYOUT_ROWS:
        return &layout.rows;
    case CUBLASLT_MATRIX_LAYOUT_COLS:
        return &layout.cols;
    case CUBLASLT_MATRIX_LAYOUT_LD:
        return &layout.ld;
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT:
        return &layout.batch_count;
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET:
        return &layout.batch_stride;
    default:
        refuse_attribute(attribute);
    }
}

Field field_of(Operation &operation, int attribute)
{
    switch (attribute) {
    case CUBLASLT_MATMUL_DESC_COMPUTE_TYPE:
        return &operation.compute_type;
    case CUBLASLT_MATMUL_DESC_SCALE_TYPE:
        return &operation.scale_type;
    case CUBLASLT_MATMUL_DESC_POINTER_MODE:
        return &operation.pointer_mode;
    case CUBLASLT_MATMUL_DESC_TRANSA:
        return &operation.transpose_a;
    case CUBLASLT_MATMUL_DESC_TRANSB:
        return &operation.transpose_b;
    case CUBLASLT_MATMUL_DESC_TRANSC:
        return &operation.transpose_c;
    case CUBLASLT_MATMUL_DESC_EPILOGUE:
        return &operation.epilogue;
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
        return &operation.bias;
    case CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE:
        return &operation.bias_batch_stride;
    case CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE:
        return &operation.bias_type;
    case CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET:
        return &operation.sm_count_target;
    default:
        refuse_attribute(attribute);
    }
}

Field field_of(Preference &preference, int attribute)
{
    switch (attribute) {
    case CUBLASLT_MATMUL_PREF_SEARCH_MODE:
        return &preference.search_mode;
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES:
        return &preference.max_workspace_bytes;
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK:
        return &preference.reduction_schemes;
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES:
        return &preference.alignment_bytes[attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES];
    case CUBLASLT_MATMUL_PREF_MAX_WAVES_COUNT:
        return &preference.max_waves;
    case CUBLASLT_MATMUL_PREF_IMPL_MASK:
        return &preference.implementations;
    default:
        refuse_attribute(attribute);
    }
}

template <typename Contents>
Contents &checked(void *descriptor)
{
    auto *contents = static_cast<Contents *>(descriptor);
    if (!contents || contents->mark != Contents::live)
        refuse(CUBLAS_STATUS_INVALID_VALUE, "%p is not a live descriptor of the right kind", descriptor);
    return *contents;
}

template <typename Opaque, typename Contents>
cublasStatus_t initialise(const char *function, Opaque *descriptor, size_t size_bytes,
                          const Contents &contents)
{
    static_assert(sizeof(Contents) <= sizeof(Opaque));
    return answer(function, [&] {
        if (!descriptor || size_bytes < sizeof(Opaque))
            refuse(CUBLAS_STATUS_ALLOC_FAILED, "the descriptor needs %zu bytes", sizeof(Opaque));
        new (descriptor) Contents(contents);
    });
}

template <typename Opaque, typename Contents>
cublasStatus_t create(const char *function, Opaque **descriptor, const Contents &contents)
{
    return answer(function, [&] {
        if (!descriptor)
            refuse(CUBLAS_STATUS_INVALID_VALUE, "the place for the descriptor is NULL");
        *descriptor = reinterpret_cast<Opaque *>(new Contents(contents));
    });
}

template <typename Contents>
cublasStatus_t destroy(const char *function, void *descriptor)
{
    return answer(function, [&] {
        if (!descriptor)
            return;
        Contents *contents = &checked<Contents>(descriptor);
        explicit_bzero(contents, sizeof *contents);
        delete contents;
    });
}

void check_buffer(Field field, int attribute, const void *buffer, size_t size_bytes)
{
    if (!buffer || size_bytes != field.size_bytes)
        refuse(CUBLAS_STATUS_INVALID_VALUE, "attribute %d takes %zu bytes, got %zu at %p", attribute,
               field.size_bytes, size_bytes, buffer);
}

template <typename Contents>
cublasStatus_t set(const char *function, void *descriptor, int attribute, const void *buffer,
                   size_t size_bytes)
{
    return answer(function, [&] {
        const Field field = field_of(checked<Contents>(descriptor), attribute);
        check_buffer(field, attribute, buffer, size_bytes);
        std::memcpy(field.value, buffer, size_bytes);
    });
}

template <typename Contents>
cublasStatus_t get(const char *function, void *descriptor, int attribute, void *buffer, size_t size_bytes,
                   size_t *written_bytes)
{
    return answer(function, [&] {
        const Field field = field_of(checked<Contents>(descriptor), attribute);
        const bool asks_for_size = size_bytes == 0 && written_bytes;
        if (!asks_for_size) {
            check_buffer(field, attribute, buffer, size_bytes);
            std::memcpy(buffer, field.value, size_bytes);
        }
        if (written_bytes)
            *written_bytes = field.size_bytes;
    });
}

Layout layout_with(cudaDataType type, uint64_t rows, uint64_t cols, int64_t ld)
{
    Layout layout;
    layout.type = type;
    layout.rows = rows;
    layout.cols = cols;
    layout.ld = ld;
    return layout;
}

Operation operation_with(cublasComputeType_t compute_type, cudaDataType_t scale_type)
{
    Operation operation;
    operation.compute_type = compute_type;
    operation.scale_type = scale_type;
    return operation;
}

} // namespace

const Layout &fake_cublaslt::contents_of(cublasLtMatrixLayout_t layout)
{
    return checked<Layout>(layout);
}

const Operation &fake_cublaslt::contents_of(cublasLtMatmulDesc_t operation)
{
    return checked<Operation>(operation);
}

const Preference &fake_cublaslt::contents_of(cublasLtMatmulPreference_t preference)
{
    return checked<Preference>(preference);
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout, size_t size_bytes,
                                                 cudaDataType type, uint64_t rows, uint64_t cols, int64_t ld)
{
    return initialise(__func__, layout, size_bytes, layout_with(type, rows, cols, ld));
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType type, uint64_t rows,
                                          uint64_t cols, int64_t ld)
{
    return create(__func__, layout, layout_with(type, rows, cols, ld));
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout)
{
    return destroy<Layout>(__func__, layout);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute, const void *buffer,
                                                size_t size_bytes)
{
    return set<Layout>(__func__, layout, attribute, buffer, size_bytes);
}

cublasStatus_t cublasLtMatrixLayoutGetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute, void *buffer,
                                                size_t size_bytes, size_t *written_bytes)
{
    return get<Layout>(__func__, layout, attribute, buffer, size_bytes, written_bytes);
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t operation, size_t size_bytes,
                                               cublasComputeType_t compute_type, cudaDataType_t scale_type)
{
    return initialise(__func__, operation, size_bytes, operation_with(compute_type, scale_type));
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *operation, cublasComputeType_t compute_type,
                                        cudaDataType_t scale_type)
{
    return create(__func__, operation, operation_with(compute_type, scale_type));
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation)
{
    return destroy<Operation>(__func__, operation);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t attribute, const void *buffer,
                                              size_t size_bytes)
{
    return set<Operation>(__func__, operation, attribute, buffer, size_bytes);
}

cublasStatus_t cublasLtMatmulDescGetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t attribute, void *buffer,
                                              size_t size_bytes, size_t *written_bytes)
{
    return get<Operation>(__func__, operation, attribute, buffer, size_bytes, written_bytes);
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t preference, size_t size_bytes)
{
    return initialise(__func__, preference, size_bytes, Preference{});
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference)
{
    return create(__func__, preference, Preference{});
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference)
{
    return destroy<Preference>(__func__, preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void *buffer, size_t size_bytes)
{
    return set<Preference>(__func__, preference, attribute, buffer, size_bytes);
}

cublasStatus_t cublasLtMatmulPreferenceGetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    void *buffer, size_t size_bytes, size_t *written_bytes)
{
    return get<Preference>(__func__, preference, attribute, buffer, size_bytes, written_bytes);
}
