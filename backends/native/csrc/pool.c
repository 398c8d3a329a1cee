/* Runs an array of steps on several threads.
 *
 * There is no barrier. Whoever finishes a step's last tile opens the next step, so a thread that the
 * system has set aside delays nobody unless it holds a tile, and the caller alone can finish a frame.
 */
#define _GNU_SOURCE
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "cpu.h"
#include "kernels.h"

enum { CACHE_LINE = 64, SPIN_NANOSECONDS = 200000, SPINS_PER_CLOCK_READ = 64 };

struct worker {
    struct pool *pool;
    int number; /* The caller is 0. */
    pthread_t thread;
};

struct pool {
    /* A worker reads this only while it holds a tile, so it may change between runs. */
    struct program program;
    int worker_count;
    pid_t owner;
    int64_t *moments;
    bool is_confined;
    cpu_set_t cpus;
    /* The open step in the high half and its unclaimed tiles in the low half: one word, one claim. */
    _Alignas(CACHE_LINE) _Atomic uint64_t open;
    atomic_int unfinished;
    /* Rises whenever a step opens; idle threads wait for that. */
    _Alignas(CACHE_LINE) atomic_uint epoch;
    atomic_int sleepers;
    atomic_bool stopping;
    struct worker workers[];
};

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static void announce(struct pool *pool) {
    atomic_fetch_add(&pool->epoch, 1);
    if (atomic_load(&pool->sleepers)) syscall(SYS_futex, &pool->epoch, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static void await_announcement(struct pool *pool, unsigned seen) {
    for (const int64_t deadline = nanoseconds() + SPIN_NANOSECONDS; nanoseconds() < deadline;)
        for (int spin = 0; spin < SPINS_PER_CLOCK_READ; spin++) {
            if (atomic_load(&pool->epoch) != seen) return;
            spin_pause();
        }
    atomic_fetch_add(&pool->sleepers, 1);
    syscall(SYS_futex, &pool->epoch, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
    atomic_fetch_sub(&pool->sleepers, 1);
}

static void open_step(struct pool *pool, uint32_t index) {
    const int tiles = index < pool->program.step_count ? pool->program.steps[index].tiles : 0;
    if (pool->moments) pool->moments[index] = nanoseconds();
    atomic_store(&pool->unfinished, tiles);
    atomic_store(&pool->open, (uint64_t)index << 32 | (uint32_t)tiles);
    announce(pool);
}

/* Runs tiles until none is left to claim, and returns the step that was open then. */
static uint32_t run_tiles(struct pool *pool, int thread) {
    for (;;) {
        uint64_t open = atomic_load(&pool->open);
        const uint32_t index = open >> 32, unclaimed = (uint32_t)open;
        if (!unclaimed) return index;
        if (!atomic_compare_exchange_weak(&pool->open, &open, open - 1)) continue;
        const struct step *step = &pool->program.steps[index];
        char *scratch = pool->program.scratch + thread * pool->program.scratch_bytes;
        step->function(step->arguments, step->tiles - (int)unclaimed, scratch);
        if (atomic_fetch_sub(&pool->unfinished, 1) == 1) open_step(pool, index + 1);
    }
}

static void *work(void *argument) {
    const struct worker *worker = argument;
    struct pool *pool = worker->pool;
    flush_denormals();
    for (;;) {
        const unsigned seen = atomic_load(&pool->epoch);
        if (atomic_load(&pool->stopping)) return NULL;
        run_tiles(pool, worker->number);
        await_announcement(pool, seen);
    }
}

void sightd_pool_run(struct pool *pool, const struct program *program) {
    cpu_set_t allowed;
    const bool moves = pool->is_confined && !sched_getaffinity(0, sizeof allowed, &allowed) &&
                       !sched_setaffinity(0, sizeof pool->cpus, &pool->cpus);
    const uint64_t mode = flush_denormals();
    pool->program = *program;
    open_step(pool, 0);
    for (;;) {
        const unsigned seen = atomic_load(&pool->epoch);
        if (run_tiles(pool, 0) == program->step_count) break;
        await_announcement(pool, seen);
    }
    restore_float_mode(mode);
    if (moves) sched_setaffinity(0, sizeof allowed, &allowed);
}

void sightd_pool_time(struct pool *pool, const struct program *program, int64_t *moments) {
    pool->moments = moments;
    sightd_pool_run(pool, program);
    pool->moments = NULL;
}

/* A refusal is no error: the threads then run wherever they are allowed to. */
void sightd_pool_confine(struct pool *pool, const int *cpus, int count) {
    CPU_ZERO(&pool->cpus);
    for (int i = 0; i < count; i++) CPU_SET(cpus[i], &pool->cpus);
    pool->is_confined = true;
    for (int i = 0; i < pool->worker_count; i++)
        pthread_setaffinity_np(pool->workers[i].thread, sizeof pool->cpus, &pool->cpus);
}

struct pool *sightd_pool_create(int threads) {
    struct pool *pool;
    if (posix_memalign((void **)&pool, CACHE_LINE, sizeof *pool + threads * sizeof *pool->workers)) return NULL;
    *pool = (struct pool){.owner = getpid()};

    /* Workers inherit a full mask, so signals keep going to the interpreter's threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (; pool->worker_count < threads - 1; pool->worker_count++) {
        struct worker *worker = &pool->workers[pool->worker_count];
        *worker = (struct worker){.pool = pool, .number = pool->worker_count + 1};
        if (pthread_create(&worker->thread, NULL, work, worker)) break;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    if (pool->worker_count == threads - 1) return pool;
    sightd_pool_destroy(pool);
    return NULL;
}

void sightd_pool_destroy(struct pool *pool) {
    /* A forked child has the pool but not its threads. */
    if (pool->owner == getpid()) {
        atomic_store(&pool->stopping, true);
        announce(pool);
        for (int i = 0; i < pool->worker_count; i++) pthread_join(pool->workers[i].thread, NULL);
    }
    free(pool);
}
