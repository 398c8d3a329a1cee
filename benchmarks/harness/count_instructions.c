/* A plugin for qemu-aarch64 7.2 that counts how often a single-threaded guest runs each block of instructions.
 *
 * The guest's first getppid() starts the counts, and its second prints them. Debian ships no header for
 * plugins, so the few declarations of version 1 of their interface stand here.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef uint64_t plugin_id;
struct block;
typedef void translation_hook(plugin_id, struct block *);
typedef void system_call_hook(plugin_id, unsigned cpu, int64_t number, uint64_t, uint64_t, uint64_t, uint64_t,
                              uint64_t, uint64_t, uint64_t, uint64_t);
enum inline_operation { ADD_TO_COUNTER };

size_t qemu_plugin_tb_n_insns(const struct block *);
uint64_t qemu_plugin_tb_vaddr(const struct block *);
void qemu_plugin_register_vcpu_tb_exec_inline(struct block *, enum inline_operation, void *counter, uint64_t amount);
void qemu_plugin_register_vcpu_tb_trans_cb(plugin_id, translation_hook *);
void qemu_plugin_register_vcpu_syscall_cb(plugin_id, system_call_hook *);

enum { AARCH64_GETPPID = 173 };

struct counter {
    uint64_t address, length, runs;
    struct counter *next;
};

const int qemu_plugin_version = 1;
static struct counter *counters;
static int markers;

static void count_whenever_run(plugin_id id, struct block *block) {
    struct counter *counter = malloc(sizeof *counter);
    if (!counter) abort();
    *counter = (struct counter){qemu_plugin_tb_vaddr(block), qemu_plugin_tb_n_insns(block), 0, counters};
    counters = counter;
    qemu_plugin_register_vcpu_tb_exec_inline(block, ADD_TO_COUNTER, &counter->runs, 1);
}

static void report_at_marker(plugin_id id, unsigned cpu, int64_t number, uint64_t x0, uint64_t x1, uint64_t x2,
                             uint64_t x3, uint64_t x4, uint64_t x5, uint64_t x6, uint64_t x7) {
    if (number != AARCH64_GETPPID) return;
    markers++;
    for (struct counter *c = counters; c; c->runs = 0, c = c->next)
        if (markers == 2 && c->runs)
            fprintf(stderr, "block %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", c->address, c->length, c->runs);
}

int qemu_plugin_install(plugin_id id, const void *emulator, int option_count, char **options) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, count_whenever_run);
    qemu_plugin_register_vcpu_syscall_cb(id, report_at_marker);
    return 0;
}
