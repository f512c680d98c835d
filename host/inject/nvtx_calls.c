/* A program's NVTX calls. A domain's handle is its interned name, and a registered string's is its interned
 * text. Colours, categories and payloads are not kept. */
#include "bindings/trace.h"
#include "inject/injection.h"
#include "inject/spool_writer.h"
#include "trace/domains.h"
#include "trace/recorder.h"
#include "trace/thread_log.h"

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
#include <wchar.h>

enum { RECENT_BITS = 7 };

typedef struct recent_name {
    const char *text; /* interned, without the domain */
    gh_name domain, name;
} recent_name;

static const char unnamed[] = "(unnamed)";

static const char *kept(const char *text)
{
    return gh_name_text(gh_name_intern(text ? text : unnamed));
}

/* In UTF-8, whatever the program's locale. */
static const char *kept_wide(const wchar_t *wide)
{
    char *text = wide ? malloc(4 * wcslen(wide) + 1) : NULL, *at = text;
    if (!text)
        return unnamed;
    for (; *wide; wide++) {
        uint32_t point = (uint32_t)*wide;
        point = point > 0x10FFFF || (point >= 0xD800 && point < 0xE000) ? 0xFFFD : point;
        int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
        *at++ = (char)((more ? 0xFF80U >> more : 0) | point >> 6 * more);
        while (more-- > 0)
            *at++ = (char)(0x80 | (point >> 6 * more & 0x3F));
    }
    *at = '\0';
    const char *copy = kept(text);
    free(text);
    return copy;
}

static const char *message_of(const nvtxEventAttributes_t *attributes)
{
    if (!attributes ||
        attributes->size < offsetof(nvtxEventAttributes_t, message) + sizeof attributes->message)
        return NULL;
    switch (attributes->messageType) {
    case NVTX_MESSAGE_TYPE_ASCII:
        return attributes->message.ascii;
    case NVTX_MESSAGE_TYPE_UNICODE:
        return kept_wide(attributes->message.unicode);
    case NVTX_MESSAGE_TYPE_REGISTERED:
        return (const char *)attributes->message.registered;
    default:
        return NULL;
    }
}

static gh_name domain_of(nvtxDomainHandle_t handle)
{
    return (gh_name)(uintptr_t)handle;
}

static recent_name intern_in(gh_name domain, const char *text)
{
    char *whole = NULL;
    if (domain && asprintf(&whole, "%s:%s", gh_name_text(domain), text) < 0)
        whole = NULL;
    gh_name name = gh_name_intern(whole ? whole : text);
    size_t skipped = whole && name ? strlen(gh_name_text(domain)) + 1 : 0;
    free(whole);
    gh_spool_publish(name);
    return (recent_name){gh_name_text(name) + skipped, domain, name};
}

/* DOMAIN:TEXT, as in an import from nsys. Most texts come again from the same address. */
static gh_name name_of(nvtxDomainHandle_t handle, const char *text)
{
    static _Thread_local recent_name recent[1 << RECENT_BITS];
    gh_name domain = domain_of(handle);
    text = text ? text : unnamed;
    recent_name *entry = &recent[((uintptr_t)text + domain) * 0x9E3779B97F4A7C15U >> (64 - RECENT_BITS)];
    if (!entry->text || entry->domain != domain || strcmp(entry->text, text) != 0)
        *entry = intern_in(domain, text);
    return entry->name;
}

static int push(nvtxDomainHandle_t domain, const char *text)
{
    int level = NVTX_NO_PUSH_POP_TRACKING;
    if (!gh_injection_start() || (!domain && text && gh_injection_push_torch(text, &level)))
        return level;
    return gh_domain_push(domain_of(domain), name_of(domain, text));
}

static int pop_in(nvtxDomainHandle_t domain)
{
    return gh_injection_start() ? gh_domain_pop(domain_of(domain)) : NVTX_NO_PUSH_POP_TRACKING;
}

static nvtxRangeId_t start(nvtxDomainHandle_t domain, const char *text)
{
    bool is_recorded = gh_injection_start() && gh_recorder_is_capturing() && gh_thread_log_writable();
    return is_recorded ? (nvtxRangeId_t)gh_range_start(name_of(domain, text)) : 0;
}

static void end(nvtxRangeId_t id)
{
    if (id && gh_injection_start())
        gh_range_end((int64_t)id);
}

static void mark(nvtxDomainHandle_t domain, const char *text)
{
    if (gh_injection_start() && gh_recorder_is_capturing())
        gh_mark(name_of(domain, text));
}

/* The four forms in which a call takes its message. */
#define DEFINE_FORMS(type, name, result)                                                                     \
    static type name##_a(const char *text)                                                                   \
    {                                                                                                        \
        result name(NULL, text);                                                                             \
    }                                                                                                        \
    static type name##_w(const wchar_t *text)                                                                \
    {                                                                                                        \
        result name(NULL, kept_wide(text));                                                                  \
    }                                                                                                        \
    static type name##_ex(const nvtxEventAttributes_t *attributes)                                           \
    {                                                                                                        \
        result name(NULL, message_of(attributes));                                                           \
    }                                                                                                        \
    static type name##_in(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *attributes)                \
    {                                                                                                        \
        result name(domain, message_of(attributes));                                                         \
    }

DEFINE_FORMS(int, push, return )
DEFINE_FORMS(nvtxRangeId_t, start, return )
DEFINE_FORMS(void, mark, )

int gh_injection_push(const char *text)
{
    return push_a(text);
}

int gh_injection_pop(void)
{
    return pop_in(NULL);
}

static void end_in(nvtxDomainHandle_t domain, nvtxRangeId_t id)
{
    end(id);
}

/* Some programs pass pthread_self() for the system's id. */
static void name_thread_a(uint32_t thread, const char *text)
{
    if (text && gh_injection_start())
        gh_spool_note(GH_SPOOL_THREAD_NAME, thread == (uint32_t)pthread_self() ? gettid() : (int32_t)thread,
                      text);
}

static void name_thread_w(uint32_t thread, const wchar_t *text)
{
    name_thread_a(thread, kept_wide(text));
}

static nvtxStringHandle_t register_a(nvtxDomainHandle_t domain, const char *text)
{
    return (nvtxStringHandle_t)kept(text);
}

static nvtxStringHandle_t register_w(nvtxDomainHandle_t domain, const wchar_t *text)
{
    return (nvtxStringHandle_t)kept_wide(text);
}

static nvtxDomainHandle_t create_domain_a(const char *text)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the handle is opaque.
    return (nvtxDomainHandle_t)(uintptr_t)gh_name_intern(text ? text : unnamed);
}

static nvtxDomainHandle_t create_domain_w(const wchar_t *text)
{
    return create_domain_a(kept_wide(text));
}

/* Compiles only if the function has the type that NVTX calls it with. */
#define HOOK(module, call, function)                                                                         \
    [NVTX_CBID_##module##_##call] = _Generic(function, nvtx##call##_impl_fntype                              \
                                             : (NvtxFunctionPointer)(function))

static const NvtxFunctionPointer core[NVTX_CBID_CORE_SIZE] = {
    HOOK(CORE, MarkA, mark_a),
    HOOK(CORE, MarkW, mark_w),
    HOOK(CORE, MarkEx, mark_ex),
    HOOK(CORE, RangeStartA, start_a),
    HOOK(CORE, RangeStartW, start_w),
    HOOK(CORE, RangeStartEx, start_ex),
    HOOK(CORE, RangeEnd, end),
    HOOK(CORE, RangePushA, push_a),
    HOOK(CORE, RangePushW, push_w),
    HOOK(CORE, RangePushEx, push_ex),
    HOOK(CORE, RangePop, gh_injection_pop),
    HOOK(CORE, NameOsThreadA, name_thread_a),
    HOOK(CORE, NameOsThreadW, name_thread_w),
};

static const NvtxFunctionPointer core2[NVTX_CBID_CORE2_SIZE] = {
    HOOK(CORE2, DomainMarkEx, mark_in),
    HOOK(CORE2, DomainRangeStartEx, start_in),
    HOOK(CORE2, DomainRangeEnd, end_in),
    HOOK(CORE2, DomainRangePushEx, push_in),
    HOOK(CORE2, DomainRangePop, pop_in),
    HOOK(CORE2, DomainRegisterStringA, register_a),
    HOOK(CORE2, DomainRegisterStringW, register_w),
    HOOK(CORE2, DomainCreateA, create_domain_a),
    HOOK(CORE2, DomainCreateW, create_domain_w),
};

/* Versions of NVTX differ on whether a table's size counts its unused first slot, but all end it with NULL.
 */
static bool fill(const NvtxExportTableCallbacks *callbacks, NvtxCallbackModule module,
                 const NvtxFunctionPointer *hooks, unsigned count)
{
    NvtxFunctionTable table = NULL;
    unsigned size = 0;
    if (!callbacks->GetModuleFunctionTable(module, &table, &size) || !table)
        return false;
    for (unsigned id = 1; id < count && id <= size && table[id]; id++)
        if (hooks[id])
            *table[id] = hooks[id];
    return true;
}

/* Called once for each program and library that has NVTX built in. */
GH_ENTRY_POINT int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_export_table)
{
    const NvtxExportTableCallbacks *callbacks = get_export_table(NVTX_ETID_CALLBACKS);
    if (!callbacks || !gh_injection_start() ||
        !fill(callbacks, NVTX_CB_MODULE_CORE, core, NVTX_CBID_CORE_SIZE))
        return 0;
    fill(callbacks, NVTX_CB_MODULE_CORE2, core2, NVTX_CBID_CORE2_SIZE);
    return 1;
}

/* NVTX's extension for payloads, whose header only the newest toolkits have. NCCL pushes a range in the usual
 * way, and pops it through this. A name that lies in a payload is not read. */
enum { PAYLOAD_MODULE = 2, OLDEST_PAYLOADS = 0x0103, NEWEST_PAYLOADS = 0x0104 };

typedef struct extension_module {
    uint16_t nvtx_version, size_bytes, id, compatibility;
    size_t segment_count;
    struct {
        size_t id, slot_count;
        intptr_t *slots;
    } * segments;
} extension_module;

static void mark_payload(nvtxDomainHandle_t domain, const void *payloads, size_t count)
{
    mark(domain, NULL);
}

static int push_payload(nvtxDomainHandle_t domain, const void *payloads, size_t count)
{
    return push(domain, NULL);
}

static int pop_payload(nvtxDomainHandle_t domain, const void *payloads, size_t count)
{
    return pop_in(domain);
}

static nvtxRangeId_t start_payload(nvtxDomainHandle_t domain, const void *payloads, size_t count)
{
    return start(domain, NULL);
}

static void end_payload(nvtxDomainHandle_t domain, nvtxRangeId_t id, const void *payloads, size_t count)
{
    end(id);
}

static uint8_t is_domain_enabled(nvtxDomainHandle_t domain)
{
    return true;
}

/* NVTX may unload a library that returns 0, so an extension that we do not know just gets no functions. */
GH_ENTRY_POINT int InitializeInjectionNvtxExtension(extension_module *module)
{
    const intptr_t hooks[] = {
        [2] = (intptr_t)mark_payload,  [3] = (intptr_t)push_payload, [4] = (intptr_t)pop_payload,
        [5] = (intptr_t)start_payload, [6] = (intptr_t)end_payload,  [7] = (intptr_t)is_domain_enabled};
    if (module->id != PAYLOAD_MODULE || module->compatibility < OLDEST_PAYLOADS ||
        module->compatibility > NEWEST_PAYLOADS || module->segment_count == 0)
        return 1;
    for (size_t i = 0; i < sizeof hooks / sizeof *hooks && i < module->segments->slot_count; i++)
        if (hooks[i])
            module->segments->slots[i] = hooks[i];
    return 1;
}
