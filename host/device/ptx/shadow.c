#include "device/ptx/shadow.h"

enum { TABLE_BITS = 9, TABLE_SLOTS = 1 << TABLE_BITS, TABLE_LEVELS = 5, WIDEST_SHIFT = 4 };

ptx_page *gh_ptx_page_create(ptx_worker *worker)
{
    ptx_page *page =
        gh_ptx_require_memory(worker, GH_LIST_GROW(worker->pages) ? calloc(1, sizeof *page) : NULL);
    page->shift = WIDEST_SHIFT;
    return worker->pages.items[worker->pages.count++] = page;
}

static void *create_table(ptx_worker *worker)
{
    void *table = GH_LIST_GROW(worker->tables) ? calloc(TABLE_SLOTS, sizeof(void *)) : NULL;
    gh_ptx_require_memory(worker, table);
    return worker->tables.items[worker->tables.count++] = table;
}

/* If another worker is quicker, what this one made stays unused until the launch ends. */
static void *fill(_Atomic(void *) *slot, void *made)
{
    void *present = NULL;
    return atomic_compare_exchange_strong(slot, &present, made) ? made : present;
}

static ptx_page *page_at(ptx_worker *worker, uint64_t address)
{
    uint64_t number = address >> PAGE_BITS;
    if (worker->table_number != number / TABLE_SLOTS + 1) {
        _Atomic(void *) *slot = &worker->grid->page_tables;
        for (int level = TABLE_LEVELS; level-- > 0;) {
            void *table = *slot;
            worker->table = table ? table : fill(slot, create_table(worker));
            slot = &worker->table[(number >> (level * TABLE_BITS)) % TABLE_SLOTS];
        }
        worker->table_number = number / TABLE_SLOTS + 1;
    }
    _Atomic(void *) *slot = &worker->table[number % TABLE_SLOTS];
    void *page = *slot;
    return page ? page : fill(slot, gh_ptx_page_create(worker));
}

void gh_ptx_unlock_page(ptx_worker *worker)
{
    if (worker->locked)
        atomic_store_explicit(&worker->locked->is_locked, false, memory_order_release);
    worker->locked = NULL;
}

ptx_page *gh_ptx_lock_page(ptx_worker *worker, uint64_t address)
{
    gh_ptx_unlock_page(worker);
    ptx_page *page = page_at(worker, address);
    if (!worker->grid->is_parallel)
        return page;
    for (int tries = 0; page->is_locked || atomic_exchange(&page->is_locked, true); tries++) {
        if (tries > 100)
            gh_ptx_let_others_run(tries);
        __builtin_ia32_pause();
    }
    return worker->locked = page;
}

static size_t stamps_in_cell(const ptx_page *page, ptx_stamp *const *array)
{
    return array == &page->reads ? 2 : 1;
}

static void split_cells(ptx_worker *worker, ptx_page *page, uint8_t shift)
{
    ptx_stamp **arrays[] = {&page->writes, &page->atomics, &page->reads}, *split[3] = {0};
    bool has_memory = true;
    for (int at = 0; at < 3; at++) {
        size_t width = stamps_in_cell(page, arrays[at]);
        split[at] = *arrays[at] ? malloc((PAGE_BYTES >> shift) * width * sizeof(ptx_stamp)) : NULL;
        has_memory &= split[at] || !*arrays[at];
        for (size_t cell = 0; split[at] && cell < (size_t)PAGE_BYTES >> shift; cell++)
            memcpy(split[at] + cell * width, *arrays[at] + (cell >> (page->shift - shift)) * width,
                   width * sizeof(ptx_stamp));
    }
    for (int at = 0; at < 3; at++) {
        free(*arrays[at]);
        *arrays[at] = split[at];
    }
    page->shift = shift;
    gh_ptx_require_memory(worker, has_memory ? page : NULL);
}

void gh_ptx_page_prepare(ptx_worker *worker, ptx_page *page, uint32_t size_bytes, ptx_stamp **needed)
{
    if (size_bytes < 1U << page->shift)
        split_cells(worker, page, (uint8_t)__builtin_ctz(size_bytes));
    if (!*needed)
        *needed = gh_ptx_require_memory(
            worker, calloc((PAGE_BYTES >> page->shift) * stamps_in_cell(page, needed), sizeof(ptx_stamp)));
}

void gh_ptx_shadow_free(ptx_worker *worker)
{
    for (size_t at = 0; at < worker->pages.count; at++) {
        ptx_page *page = worker->pages.items[at];
        free(page->writes);
        free(page->atomics);
        free(page->reads);
        free(page);
    }
    for (size_t at = 0; at < worker->tables.count; at++)
        free(worker->tables.items[at]);
    free(worker->pages.items);
    free(worker->tables.items);
}
