#include "store/run_file.h"

#include "base/list.h"
#include "base/status.h"
#include "store/format.h"
#include "store/placing.h"
#include "store/time_functions.h"

#include <aio.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    END_ALLOCATION,
    DROP_CAPTURES,
    NAME,
    METRIC,
    COUNTER,
    SOURCE,
    READ_SOURCE,
    FACT,
    BENCHMARK,
    SAMPLE,
    STATEMENT_COUNT
};

static const char *const statement_text[STATEMENT_COUNT] = {
    [END_ALLOCATION] = "UPDATE allocation_events SET end_ns = ?2 WHERE id = ?1",
    [DROP_CAPTURES] = "DELETE FROM capture_events WHERE id >= ?1",
    [NAME] = "INSERT INTO names(id, text) VALUES (?,?)",
    [METRIC] = "INSERT INTO metric_events(name_id, step, time_ns, value) VALUES (?,?,?,?)",
    [COUNTER] = "INSERT INTO counter_values(kernel_id, name_id, unit_id, value) VALUES (?,?,?,?)",
    [SOURCE] = "INSERT OR REPLACE INTO source_files(path, role, text) VALUES (?,?,?)",
    [READ_SOURCE] = "SELECT text FROM source_files WHERE path = ?",
    [BENCHMARK] =
        "INSERT INTO benchmark_cases(name, variant, params, timer, cache, baseline, warnings, error, "
        "throttle, batch, median_ns, min_ns, mean_ns, ci_low_ns, ci_high_ns, ratio, ratio_low, ratio_high, "
        "flops, bytes, peak_bytes, roofline_share, working_set_bytes, cache_bytes, clock_mhz, "
        "cpu_wait_share, samples) "
        "VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
    [SAMPLE] = "INSERT INTO sample_values(benchmark_id, duration_ns) VALUES (?,?)",
    [FACT] = "INSERT OR REPLACE INTO facts(key, value) VALUES (?,?)",
};

/* Rows wait in a batch, since many in one statement take half the time. */
enum { BATCH_ROWS = 256, MAX_COLUMNS = 18 };

/* A parameter keeps its value from one run of a statement to the next, so only changes are bound. */
typedef struct inserter {
    sqlite3_stmt *statement; /* prepared when first needed */
    int64_t bound[BATCH_ROWS * MAX_COLUMNS];
} inserter;

typedef struct batch {
    const char *insert_text; /* up to the first row's parameters */
    int columns, rows;
    uint32_t name_columns; /* one bit for each column that is in GH_NAME_COLUMNS */
    int64_t greatest_id;   /* in the table; GH_NULL if the first column is no id */
    int64_t values[BATCH_ROWS * MAX_COLUMNS];
    inserter one_row, all_rows;
} batch;

#define NAME_TABLE(row, table, ...) TABLE_##table,
enum { GH_TABLES(NAME_TABLE) TABLE_COUNT };

struct gh_run_file {
    sqlite3 *db;
    sqlite3_stmt *statements[STATEMENT_COUNT];
    batch batches[TABLE_COUNT];
    GH_LIST(bool) name_is_stored; /* indexed by name */
    bool has_log;
    struct aiocb log_sync; /* Its descriptor is not SQLite's, which therefore still sees any failure. */
    char failure[256];     /* empty while all is well */
    char path[];
};

static void note_failure(gh_run_file *file, const char *cause)
{
    if (!file->failure[0])
        snprintf(file->failure, sizeof file->failure, "%s", cause);
}

static void check(gh_run_file *file, int result)
{
    if (result == SQLITE_OK || result == SQLITE_DONE)
        return;
    int system_error = file->db && (result & 0xff) == SQLITE_IOERR ? sqlite3_system_errno(file->db) : 0;
    note_failure(file, system_error ? strerror(system_error) : sqlite3_errstr(result));
}

static void execute(gh_run_file *file, const char *sql)
{
    if (!file->failure[0])
        check(file, sqlite3_exec(file->db, sql, NULL, NULL, NULL));
}

static void run_statement(gh_run_file *file, sqlite3_stmt *statement)
{
    if (sqlite3_get_autocommit(file->db))
        execute(file, "BEGIN");
    if (!file->failure[0])
        check(file, sqlite3_step(statement));
    sqlite3_reset(statement);
}

static void bind_integer(sqlite3_stmt *statement, int parameter, int64_t value)
{
    if (value == GH_NULL)
        sqlite3_bind_null(statement, parameter);
    else
        sqlite3_bind_int64(statement, parameter, value);
}

/* The value to store for a name, whose text the file then holds. */
static int64_t store_name(gh_run_file *file, gh_name name)
{
    if (name == 0)
        return GH_NULL;
    while (file->name_is_stored.count <= name)
        if (!GH_LIST_APPEND(file->name_is_stored, false)) {
            check(file, SQLITE_NOMEM);
            return GH_NULL;
        }
    if (!file->name_is_stored.items[name]) {
        file->name_is_stored.items[name] = true;
        sqlite3_bind_int64(file->statements[NAME], 1, name);
        check(file, sqlite3_bind_text(file->statements[NAME], 2, gh_name_text(name), -1, SQLITE_STATIC));
        run_statement(file, file->statements[NAME]);
    }
    return name;
}

static void prepare_inserter(gh_run_file *file, const batch *held, inserter *made, int rows)
{
    sqlite3_str *text = sqlite3_str_new(file->db);
    sqlite3_str_appendall(text, held->insert_text);
    for (int i = 0; i < rows * held->columns; i++) {
        sqlite3_str_appendall(text, i == 0 ? "(?" : i % held->columns ? ",?" : "),(?");
        made->bound[i] = GH_NULL;
    }
    sqlite3_str_appendall(text, ")");
    char *sql = sqlite3_str_finish(text);
    check(file, sql ? sqlite3_prepare_v2(file->db, sql, -1, &made->statement, NULL) : SQLITE_NOMEM);
    sqlite3_free(sql);
}

static void insert(gh_run_file *file, batch *held, int64_t *values, int rows)
{
    inserter *with = rows == 1 ? &held->one_row : &held->all_rows;
    if (!with->statement && !file->failure[0])
        prepare_inserter(file, held, with, rows);
    /* Given no id, SQLite takes the next one, and appends the row without searching the table. */
    for (int i = 0; held->greatest_id != GH_NULL && i < rows * held->columns; i += held->columns) {
        bool is_next = values[i] == held->greatest_id + 1;
        held->greatest_id = values[i] > held->greatest_id ? values[i] : held->greatest_id;
        values[i] = is_next ? GH_NULL : values[i];
    }
    for (int i = 0; i < rows * held->columns; i++)
        if (values[i] != with->bound[i])
            bind_integer(with->statement, i + 1, with->bound[i] = values[i]);
    run_statement(file, with->statement);
}

static void write_batch(gh_run_file *file, batch *held)
{
    int rows_at_once = held->rows == BATCH_ROWS ? BATCH_ROWS : 1;
    for (ptrdiff_t row = 0; row < held->rows; row += rows_at_once)
        insert(file, held, held->values + row * held->columns, rows_at_once);
    held->rows = 0;
}

static inline void add_row(gh_run_file *file, batch *held, const void *added, size_t size_bytes)
{
    int64_t *row = memcpy(held->values + (ptrdiff_t)held->rows * held->columns, added, size_bytes);
    for (int i = 0; held->name_columns >> i; i++)
        if (held->name_columns >> i & 1)
            row[i] = store_name(file, (gh_name)row[i]);
    if (++held->rows == BATCH_ROWS)
        write_batch(file, held);
}

#define DEFINE_ADD(row, table, ...)                                                                          \
    void gh_run_file_add_##row(gh_run_file *file, const gh_##row##_row *added)                               \
    {                                                                                                        \
        _Static_assert(sizeof *added <= MAX_COLUMNS * sizeof(int64_t), "the row fits in a batch");           \
        add_row(file, &file->batches[TABLE_##table], added, sizeof *added);                                  \
    }
GH_TABLES(DEFINE_ADD)

/* Most memory is freed while its row is still in the batch, which saves an update. An allocation that is
 * older than its capture may have a row in the file already. */
void gh_run_file_end_allocation(gh_run_file *file, int64_t id, int64_t end_ns)
{
    batch *held = &file->batches[TABLE_allocation_events];
    for (int i = held->rows; i-- > 0;) {
        gh_allocation_row *row = (gh_allocation_row *)held->values + i;
        if (row->id == id && row->start_ns != GH_NULL) {
            row->end_ns = end_ns;
            return;
        }
        if (row->id == id) {
            write_batch(file, held);
            break;
        }
    }
    bind_integer(file->statements[END_ALLOCATION], 1, id);
    bind_integer(file->statements[END_ALLOCATION], 2, end_ns);
    run_statement(file, file->statements[END_ALLOCATION]);
}

void gh_run_file_add_metric(gh_run_file *file, gh_name name, double value, int64_t step, int64_t time_ns)
{
    sqlite3_stmt *statement = file->statements[METRIC];
    bind_integer(statement, 1, store_name(file, name));
    bind_integer(statement, 2, step);
    bind_integer(statement, 3, time_ns);
    sqlite3_bind_double(statement, 4, value);
    run_statement(file, statement);
}

void gh_run_file_add_counter(gh_run_file *file, int64_t kernel_id, gh_name name, double value, gh_name unit)
{
    sqlite3_stmt *statement = file->statements[COUNTER];
    bind_integer(statement, 1, kernel_id);
    bind_integer(statement, 2, store_name(file, name));
    bind_integer(statement, 3, store_name(file, unit));
    sqlite3_bind_double(statement, 4, value);
    run_statement(file, statement);
}

void gh_run_file_add_source(gh_run_file *file, const char *path, const char *role, const char *text,
                            int32_t size_bytes)
{
    sqlite3_stmt *statement = file->statements[SOURCE];
    check(file, sqlite3_bind_text(statement, 1, path, -1, SQLITE_STATIC));
    check(file, sqlite3_bind_text(statement, 2, role, -1, SQLITE_STATIC));
    check(file, sqlite3_bind_text(statement, 3, text, size_bytes, SQLITE_STATIC));
    run_statement(file, statement);
}

char *gh_run_file_source(gh_run_file *file, const char *path)
{
    sqlite3_stmt *statement = file->statements[READ_SOURCE];
    sqlite3_bind_text(statement, 1, path, -1, SQLITE_STATIC);
    const void *text = sqlite3_step(statement) == SQLITE_ROW ? sqlite3_column_text(statement, 0) : NULL;
    char *copy = text ? strdup(text) : NULL;
    sqlite3_reset(statement);
    return copy;
}

/* SQLite stores NaN as NULL. */
void gh_run_file_add_benchmark(gh_run_file *file, const gh_benchmark *b)
{
    const char *texts[] = {b->name,     b->variant,  b->params, b->timer,   b->cache,
                           b->baseline, b->warnings, b->error,  b->throttle};
    const double numbers[] = {
        b->batch,      b->median_ns,      b->min_ns,         b->mean_ns,           b->ci_low_ns,
        b->ci_high_ns, b->ratio,          b->ratio_low,      b->ratio_high,        b->flops,
        b->bytes,      b->peak_bytes,     b->roofline_share, b->working_set_bytes, b->cache_bytes,
        b->clock_mhz,  b->cpu_wait_share, b->sample_count};
    sqlite3_stmt *statement = file->statements[BENCHMARK];
    int column = 1;
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        check(file, sqlite3_bind_text(statement, column++, texts[i], -1, SQLITE_STATIC));
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        sqlite3_bind_double(statement, column++, numbers[i]);
    run_statement(file, statement);

    statement = file->statements[SAMPLE];
    sqlite3_bind_int64(statement, 1, sqlite3_last_insert_rowid(file->db));
    for (int32_t i = 0; i < b->sample_count; i++) {
        sqlite3_bind_double(statement, 2, b->samples_ns[i]);
        run_statement(file, statement);
    }
}

void gh_run_file_drop_captures(gh_run_file *file, int64_t first_id)
{
    bind_integer(file->statements[DROP_CAPTURES], 1, first_id);
    run_statement(file, file->statements[DROP_CAPTURES]);
}

void gh_run_file_set(gh_run_file *file, const char *key, const char *value)
{
    check(file, sqlite3_bind_text(file->statements[FACT], 1, key, -1, SQLITE_STATIC));
    check(file, sqlite3_bind_text(file->statements[FACT], 2, value, -1, SQLITE_STATIC));
    run_statement(file, file->statements[FACT]);
}

gh_status gh_run_file_status(const gh_run_file *file)
{
    return file->failure[0] ? gh_fail(GH_ERR_IO, "cannot write '%s': %s", file->path, file->failure) : GH_OK;
}

void gh_run_file_skip_journal(gh_run_file *file)
{
    execute(file, "PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF");
    close(file->log_sync.aio_fildes);
    file->has_log = false;
}

/* A checkpoint waits for the disk to take the log. After a large commit, that begins in the background. */
static void start_log_sync(gh_run_file *file)
{
    enum { LARGE_COMMIT_PAGES = 128 };
    int pages = 0, unused;
    sqlite3_db_status(file->db, SQLITE_DBSTATUS_CACHE_WRITE, &pages, &unused, true);
    if (pages >= LARGE_COMMIT_PAGES && aio_error(&file->log_sync) != EINPROGRESS)
        aio_fsync(O_DSYNC, &file->log_sync);
}

gh_status gh_run_file_commit(gh_run_file *file)
{
    for (int i = 0; i < TABLE_COUNT; i++)
        write_batch(file, &file->batches[i]);
    if (file->db && !sqlite3_get_autocommit(file->db))
        execute(file, "COMMIT");
    if (file->has_log)
        start_log_sync(file);
    return gh_run_file_status(file);
}

/* What failed may have been one large write, or have passed. */
static void try_to_note_failure(gh_run_file *file)
{
    sqlite3_exec(file->db, "ROLLBACK", NULL, NULL, NULL);
    sqlite3_wal_checkpoint(file->db, NULL); /* The log's room can then be used again. */
    char *sql =
        sqlite3_mprintf("INSERT OR REPLACE INTO facts VALUES ('status', 'failed'), ('exit_code', '1'), "
                        "('error', 'cannot write the run file: %q')",
                        file->failure);
    if (sql)
        sqlite3_exec(file->db, sql, NULL, NULL, NULL);
    sqlite3_free(sql);
}

/* The logs under the file's old name may be another run's by now, so they are left alone. */
static void end_log(gh_run_file *file)
{
    while (aio_error(&file->log_sync) == EINPROGRESS)
        aio_suspend(&(const struct aiocb *){&file->log_sync}, 1, NULL);
    close(file->log_sync.aio_fildes);
    int has_moved = false;
    sqlite3_file_control(file->db, NULL, SQLITE_FCNTL_HAS_MOVED, &has_moved);
    if (file->failure[0])
        try_to_note_failure(file);
    if (has_moved) {
        sqlite3_wal_checkpoint(file->db, NULL);
        note_failure(file, "it was moved, removed or replaced during the run");
    } else {
        gh_place_leave_log(file->db);
    }
}

/* Readers can do without the summaries, so a failure here is none of the run's, and a run that is stopped
 * skips this. */
static void add_summaries(gh_run_file *file)
{
    sqlite3_stmt *intervals = NULL;
    sqlite3_prepare_v2(file->db, "SELECT 1 FROM sites WHERE kind = 2", -1, &intervals, NULL);
    bool has_intervals = sqlite3_step(intervals) == SQLITE_ROW;
    sqlite3_finalize(intervals);
    char *sql = sqlite3_mprintf("BEGIN; %s INSERT INTO time_blocks SELECT * FROM all_blocks;"
                                "INSERT INTO memory_peaks %s; COMMIT",
                                gh_embedded_find("sql/time_blocks.sql")->text,
                                gh_embedded_find("sql/memory_peaks.sql")->text);
    if (has_intervals && sql && !gh_interrupt_signal() && gh_register_time_functions(file->db) == SQLITE_OK &&
        sqlite3_exec(file->db, sql, NULL, NULL, NULL) != SQLITE_OK)
        sqlite3_exec(file->db, "ROLLBACK", NULL, NULL, NULL);
    sqlite3_free(sql);
}

gh_status gh_run_file_close(gh_run_file *file)
{
    if (gh_run_file_commit(file) == GH_OK)
        add_summaries(file);
    while (file->db && sqlite3_next_stmt(file->db, NULL))
        sqlite3_finalize(sqlite3_next_stmt(file->db, NULL));
    if (file->has_log)
        end_log(file);
    gh_status status = gh_run_file_status(file);
    sqlite3_close(file->db);
    free(file->name_is_stored.items);
    free(file);
    return status;
}

/* An empty run file, for sqlite3_free; NULL without host memory. Pages of 8 KiB make long runs faster. */
static uint8_t *make_empty_file(sqlite3_int64 *size_bytes)
{
    enum { WRITE_VERSION_AT = 18, READ_VERSION_AT = 19, WITH_LOG = 2 }; /* in SQLite's header */
    char *sql = sqlite3_mprintf(
        "PRAGMA page_size = 8192; BEGIN; PRAGMA application_id = %d; PRAGMA user_version = %d; %s;"
        "INSERT INTO facts VALUES ('status', 'unfinished'); COMMIT",
        GH_RUN_APPLICATION_ID, GH_RUN_FORMAT, gh_embedded_find("sql/schema.sql")->text);
    sqlite3 *db = NULL;
    uint8_t *bytes = NULL;
    if (sql && sqlite3_open(":memory:", &db) == SQLITE_OK &&
        sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK)
        bytes = sqlite3_serialize(db, "main", size_bytes, 0);
    sqlite3_close(db);
    sqlite3_free(sql);
    if (bytes)
        bytes[WRITE_VERSION_AT] = bytes[READ_VERSION_AT] = WITH_LOG;
    return bytes;
}

static void describe_table(batch *held, const char *insert_text, const char *columns)
{
    held->insert_text = insert_text;
    held->greatest_id = strncmp(columns, "id,", 3) == 0 ? 0 : GH_NULL;
    for (; *columns; columns += strspn(columns, ", ")) {
        char word[32];
        int length = (int)strcspn(columns, ",");
        snprintf(word, sizeof word, " %.*s ", length, columns);
        held->name_columns |= (strstr(GH_NAME_COLUMNS, word) ? 1u : 0u) << held->columns++;
        columns += length;
    }
}

#define DESCRIBE_TABLE(row, table, conflict, ...)                                                            \
    describe_table(&file->batches[TABLE_##table],                                                            \
                   "INSERT OR " #conflict " INTO " #table "(" #__VA_ARGS__ ") VALUES ", #__VA_ARGS__);

static void open_for_writing(gh_run_file *file)
{
    check(file, gh_sqlite_open(file->path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, &file->db));
    if (file->failure[0])
        return;
    sqlite3_busy_timeout(file->db, GH_BUSY_MS);
    execute(file, "PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 2000");
    for (int i = 0; i < STATEMENT_COUNT && !file->failure[0]; i++)
        check(file, sqlite3_prepare_v2(file->db, statement_text[i], -1, &file->statements[i], NULL));
    GH_TABLES(DESCRIBE_TABLE)
}

gh_status gh_run_file_create(const char *path, bool replace, gh_run_file **out)
{
    *out = NULL;
    gh_run_file *file = calloc(1, sizeof *file + strlen(path) + 1);
    sqlite3_int64 size_bytes = 0;
    uint8_t *bytes = file ? make_empty_file(&size_bytes) : NULL;
    gh_status status = bytes ? gh_place_file(path, replace, bytes, (size_t)size_bytes)
                             : gh_fail(GH_ERR_HOST_MEMORY, "no host memory for the run file '%s'", path);
    sqlite3_free(bytes);
    if (status != GH_OK) {
        free(file);
        return status;
    }

    memcpy(file->path, path, strlen(path) + 1);
    open_for_writing(file);
    if (file->failure[0]) {
        status = gh_run_file_close(file);
        gh_place_remove(path);
        return status;
    }
    file->has_log = true;
    const char *log_path = sqlite3_filename_wal(sqlite3_db_filename(file->db, "main"));
    file->log_sync = (struct aiocb){.aio_fildes = open(log_path, O_WRONLY | O_CLOEXEC),
                                    .aio_sigevent.sigev_notify = SIGEV_NONE};
    *out = file;
    return GH_OK;
}
