/* nvtx_program SCENE [N]: a program that knows NVTX and nothing of gpuhost, for the tests of gpuhost record.
 */
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#if __has_include(<nvtx3/nvToolsExtPayload.h>)
#include <nvtx3/nvToolsExtPayload.h>
#endif

enum { THREADS = 4 };

static long amount;
static nvtxDomainHandle_t library, wide;

static nvtxEventAttributes_t *attributes(nvtxMessageType_t type, const void *message)
{
    static _Thread_local nvtxEventAttributes_t made;
    made = (nvtxEventAttributes_t){.version = NVTX_VERSION, .size = sizeof made, .messageType = type};
    made.message.ascii = message;
    return &made;
}

#define TEXT(text) attributes(NVTX_MESSAGE_TYPE_ASCII, text)

static void pair(const char *name)
{
    nvtxRangePushA(name);
    nvtxRangePop();
}

static void *every_form(void *interval)
{
    char reused[32];
    nvtxStringHandle_t registered = nvtxDomainRegisterStringA(library, "registered");
    nvtxStringHandle_t registered_wide = nvtxDomainRegisterStringW(NULL, L"registered wide");
    nvtxNameOsThreadA((uint32_t)gettid(), "worker");
    nvtxRangePushA("work");
    for (long turn = 0; turn < amount; turn++) {
        snprintf(reused, sizeof reused, "turn %ld", turn % 3);
        nvtxRangePushA(reused);
        nvtxRangePushW(L"push W");
        nvtxRangePushEx(attributes(NVTX_MESSAGE_TYPE_REGISTERED, registered_wide));
        nvtxDomainRangePushEx(library, attributes(NVTX_MESSAGE_TYPE_REGISTERED, registered));
        nvtxDomainRangePushEx(wide, attributes(NVTX_MESSAGE_TYPE_UNICODE, L"unicode"));
        nvtxMarkA("mark A");
        nvtxMarkW(L"mark W");
        nvtxMarkEx(TEXT("mark Ex"));
        nvtxDomainMarkEx(library, TEXT("mark"));
        nvtxDomainRangePop(wide);
        nvtxDomainRangePop(library);
        nvtxRangePop();
        nvtxDomainRangePop(NULL);
        nvtxRangePop();
        nvtxRangeEnd(nvtxRangeStartW(L"start W"));
        nvtxRangeEnd(nvtxRangeStartEx(TEXT("start Ex")));
        nvtxDomainRangeEnd(library, nvtxDomainRangeStartEx(library, TEXT("start")));
    }
    nvtxRangePop();
    nvtxRangeEnd(*(const nvtxRangeId_t *)interval);
    return NULL;
}

static void forms(void)
{
    pthread_t threads[THREADS];
    nvtxRangeId_t intervals[THREADS];
    nvtxNameOsThreadW((uint32_t)gettid(), L"main");
    for (int i = 0; i < THREADS; i++) {
        intervals[i] = nvtxRangeStartA("ended by another thread");
        pthread_create(&threads[i], NULL, every_form, &intervals[i]);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

/* Prints what the calls return. */
static void crossed(void)
{
    printf("%d ", nvtxRangePushA("outer"));
    printf("%d ", nvtxRangePushA("first"));
    printf("%d ", nvtxDomainRangePushEx(library, TEXT("second")));
    usleep(1000);
    printf("%d ", nvtxRangePop());
    usleep(1000);
    printf("%d ", nvtxDomainRangePop(library));
    printf("%d ", nvtxDomainRangePop(library));
    printf("%d\n", nvtxRangePop());
}

static void odd_names(void)
{
    nvtxMarkW(L"\u00e9\u20ac\U0001F600");
    nvtxMarkA("</script>\n\xff");
    nvtxMarkA(NULL);
    nvtxMarkEx(attributes(NVTX_MESSAGE_UNKNOWN, NULL));
    char *huge = calloc(3000001, 1);
    nvtxMarkA(huge ? memset(huge, 'x', 3000000) : NULL);
    free(huge);
}

static void *brief(void *unused)
{
    pair("brief");
    return unused;
}

/* Ends with pthread_exit, which waits for any thread that a tool has started. */
static void many_threads(void)
{
    for (long i = 0; i < amount; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, brief, NULL);
        pthread_join(thread, NULL);
    }
    pthread_exit(NULL);
}

static void *new_names(void *unused)
{
    char name[32];
    for (int i = 0; i < 20000; i++) {
        snprintf(name, sizeof name, "name %d", i);
        nvtxMarkA(name);
    }
    return unused;
}

/* Forks while another thread is busy inside the tool. */
static void family(const char *program)
{
    pthread_t busy;
    pthread_create(&busy, NULL, new_names, NULL);
    nvtxRangePushA("parent");
    pair("shared name");
    for (long i = 0; i < amount; i++) {
        if (fork() != 0)
            continue;
        pair("shared name");
        nvtxRangePop();
        if (i % 2)
            _exit(0);
        nvtxRangePushA("before exec");
        execl(program, program, "pairs", "1", NULL);
        _exit(1);
    }
    while (wait(NULL) > 0)
        continue;
    pthread_join(busy, NULL);
    nvtxRangePop();
}

/* Prints the thread's CPU time and the wall time for each pair, in nanoseconds. */
static void pairs(void)
{
    struct timespec times[2][2];
    for (int is_end = 0; is_end < 2; is_end++) {
        for (long i = 0; is_end && i < amount; i++)
            pair("pair");
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &times[0][is_end]);
        clock_gettime(CLOCK_MONOTONIC, &times[1][is_end]);
    }
    for (int i = 0; i < 2; i++)
        printf("%.1f%c",
               ((double)(times[i][1].tv_sec - times[i][0].tv_sec) * 1e9 +
                (double)(times[i][1].tv_nsec - times[i][0].tv_nsec)) /
                   (double)amount,
               " \n"[i]);
}

/* Raises the signal, or with 0 waits for one. */
static void die(void)
{
    nvtxRangePushA("never ended");
    closefrom(STDERR_FILENO + 1); /* As a daemon does. */
    for (int i = 0; i < 5000; i++)
        pair("pair");
    puts("ready");
    fflush(stdout);
    raise((int)amount);
    sleep(60);
}

/* As NCCL does since 2.25: a range is pushed with a registered name, and popped with a payload. */
static void nccl(void)
{
#ifdef NVTX_EXT_PAYLOAD_MODULEID
    static const nvtxPayloadSchemaEntry_t entry = {.type = NVTX_PAYLOAD_ENTRY_TYPE_INT64, .name = "Bytes"};
    const nvtxPayloadSchemaAttr_t schema = {.fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                                                         NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES,
                                            .entries = &entry,
                                            .numEntries = 1};
    nvtxDomainHandle_t domain = nvtxDomainCreateA("NCCL");
    nvtxPayloadData_t payload = {nvtxPayloadSchemaRegister(domain, &schema), sizeof amount, &amount};
    for (long call = 0; call <= amount; call++) {
        const char *name = call ? "ncclAllReduce" : "ncclCommInitRankConfig";
        nvtxRangePushA(call ? "step" : "set-up");
        nvtxDomainRangePushEx(
            domain, attributes(NVTX_MESSAGE_TYPE_REGISTERED, nvtxDomainRegisterStringA(domain, name)));
        nvtxRangePopPayload(domain, &payload, 1);
        nvtxRangePop();
    }
    nvtxRangeEndPayload(domain, nvtxDomainRangeStartEx(domain, TEXT("group")), &payload, 1);
#else
    puts("no payloads");
#endif
}

/* What PyTorch's emit_nvtx() writes for a product and its gradient. */
static void torch(void)
{
    nvtxRangePushA("forward, op_id = 1");
    nvtxRangePushA("aten::mm, seq = 4, op_id = 2, sizes = [[2, 3], [3, 5]], input_op_ids = [(0,-1), (0,-1)]");
    pair("aten::empty, op_id = 3, sizes = [[]], input_op_ids = [(0,-1)]");
    nvtxRangePop();
    nvtxRangePop();
    nvtxRangePushA("autograd::engine::evaluate_function: MmBackward0, op_id = 4");
    pair("MmBackward0, seq = 4, op_id = 5");
    nvtxRangePop();
}

/* Makes a range of each line of its input, and answers with the line. */
static void serve(void)
{
    for (char line[64]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        line[strcspn(line, "\n")] = '\0';
        pair(line);
        puts(line);
    }
}

int main(int count, char **arguments)
{
    const char *scene = count > 1 ? arguments[1] : "";
    amount = count > 2 ? strtol(arguments[2], NULL, 10) : 0;
    library = nvtxDomainCreateA("library");
    wide = nvtxDomainCreateW(L"wide");
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {{"forms", forms}, {"crossed", crossed}, {"odd_names", odd_names}, {"threads", many_threads},
                  {"pairs", pairs}, {"die", die},         {"nccl", nccl},           {"torch", torch},
                  {"serve", serve}};
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++)
        if (strcmp(scene, scenes[i].name) == 0)
            return scenes[i].play(), 0;
    if (strcmp(scene, "family") == 0)
        return family(arguments[0]), 0;
    return 2;
}
