/* A linear layer in float32, with AVX2 or AVX-512. compiled_kernels.py builds this file, and cpu_linear.py calls it.
 *
 * The weights lie in panels of PANEL outputs, each input's numbers side by side. A stretch of one panel stays in the
 * second-level cache while all rows pass over it, ROWS at a time. Meanwhile the next stretch is fetched, so that a step
 * of generation, which has few rows, multiplies while it waits for memory. A tile is ROWS rows of one panel's outputs.
 * Where the registers cannot hold that, it is computed in narrower strips.
 */

#include "vectors.h"

/* ROWS by VECTORS sums, VECTORS weights and one factor take 29 of AVX-512's 32 registers, or 15 of AVX2's 16. */
#define VECTORS (LANES == 16 ? 4 : 2)
#define ROWS 6
#define PANEL 64
#define STRIP (VECTORS * LANES)
#define STRIPS (PANEL / STRIP)
#define STRETCH 768
#define LEAST_OWN_ROWS 96

typedef float unaligned_floats __attribute__((vector_size(4 * LANES), aligned(4)));

/* As `LinearArguments` in cpu_linear.py. `bias` and `factors` may be null. */
typedef struct {
    const float *inputs, *weights, *bias, *factors;
    float *output;
    int64_t rows, depth, width, swish;
} Linear;

static int64_t tiles_of(const Linear *job) { return (job->rows + ROWS - 1) / ROWS; }

/* x / (1 + e^-x), through a power that cannot overflow. */
static inline floats swish(floats x) {
    floats small = power_of_two(-larger(x, -x) * LOG2_E);
    ints is_negative = x < 0;
    floats above = (floats)((is_negative & (ints)small) | (~is_negative & (ints)((floats){0} + 1.0f)));
    return x * above / (1.0f + small);
}

/* Add the products of the inputs from `start` to `end` to one strip of a tile, and finish it after the last. */
static inline void multiply_strip(const Linear *job, int64_t panel, int64_t tile, int strip, int64_t start, int64_t end) {
    const float *panel_weights = job->weights + panel * job->depth * PANEL;
    const floats *weights = (const floats *)(panel_weights + strip * STRIP);
    int64_t column = panel * PANEL + strip * STRIP;
    /* Each strip of each tile fetches an equal part of the next stretch. */
    int64_t parts = tiles_of(job) * STRIPS, part = tile * STRIPS + strip;
    int64_t bytes_per_input = (PANEL * sizeof(float) + parts - 1) / parts;
    const char *ahead = (const char *)(panel_weights + end * PANEL) + part * bytes_per_input * (end - start);
    const float *inputs[ROWS];
    int64_t places[ROWS];
    floats sums[ROWS][VECTORS] = {0};
    for (int row = 0; row < ROWS; row++) {
        /* The last tile is filled up with its last row. */
        int64_t number = tile * ROWS + row < job->rows ? tile * ROWS + row : job->rows - 1;
        inputs[row] = job->inputs + number * job->depth;
        places[row] = number * job->width + column;
        for (int v = 0; v < VECTORS; v++) {
            __builtin_prefetch(job->output + places[row] + v * LANES, 1);
            if (job->factors) __builtin_prefetch(job->factors + places[row] + v * LANES);
        }
        for (int v = 0; v < VECTORS && start; v++) sums[row][v] = ((unaligned_floats *)(job->output + places[row]))[v];
    }
#pragma GCC unroll 2
    for (int64_t input = start; input < end; input++, ahead += bytes_per_input) {
        __builtin_prefetch(ahead, 0, 2);
        for (int row = 0; row < ROWS; row++)
            for (int v = 0; v < VECTORS; v++) sums[row][v] += inputs[row][input] * weights[input * (PANEL / LANES) + v];
    }
    int is_last = end == job->depth;
#pragma GCC unroll 6
    for (int row = 0; row < ROWS; row++)
#pragma GCC unroll 4
        for (int v = 0; v < VECTORS; v++) {
            floats sum = sums[row][v];
            if (is_last && job->bias) sum += ((const unaligned_floats *)(job->bias + column))[v];
            if (is_last && job->swish) sum = swish(sum);
            if (is_last && job->factors) sum *= ((const unaligned_floats *)(job->factors + places[row]))[v];
            ((unaligned_floats *)(job->output + places[row]))[v] = sum;
        }
}

/* The width of a panel, or 0 on a CPU with narrower vectors. */
int panel_width(void) { return LANES >= 8 ? PANEL : 0; }

/* Multiply the tiles from `first` to `last`, which are numbered panel by panel. */
static void multiply_tiles(const Linear *job, int64_t first, int64_t last) {
    int64_t tiles = tiles_of(job);
    for (int64_t panel = first / tiles; panel * tiles < last; panel++)
        for (int64_t start = 0; start < job->depth; start += STRETCH) {
            int64_t end = start + STRETCH < job->depth ? start + STRETCH : job->depth;
            for (int64_t tile = 0; tile < tiles; tile++)
                if (first <= panel * tiles + tile && panel * tiles + tile < last)
                    for (int strip = 0; strip < STRIPS; strip++) multiply_strip(job, panel, tile, strip, start, end);
        }
}

/* One thread's part of a product. The tiles from `next` to `last` are left, and are taken `at_a_time`. */
typedef struct {
    Linear job;
    int64_t next, last, at_a_time;
} __attribute__((aligned(64))) Share;

/* With few rows, each thread gets its own weights. With many, it gets its own rows, which then stay in its cache. */
static Share share_of(const Linear *job, int thread, int threads) {
    int64_t panels = job->width / PANEL, tiles = tiles_of(job);
    if (job->rows < threads * LEAST_OWN_ROWS)
        return (Share){*job, panels * tiles * thread / threads, panels * tiles * (thread + 1) / threads, tiles};
    int64_t first = job->rows * thread / threads;
    Linear own = *job;
    own.rows = job->rows * (thread + 1) / threads - first;
    own.inputs += first * job->depth;
    own.output += first * job->width;
    if (own.factors) own.factors += first * job->width;
    return (Share){own, 0, panels * tiles_of(&own), (tiles_of(&own) + 1) / 2};
}

static void finish(Share *share) {
    for (;;) {
        int64_t first = __atomic_fetch_add(&share->next, share->at_a_time, __ATOMIC_RELAXED);
        if (first >= share->last) return;
        int64_t last = first + share->at_a_time;
        multiply_tiles(&share->job, first, last < share->last ? last : share->last);
    }
}

/* Cores are seldom equally fast, so a thread that has done its share helps with the others. No sum depends on that. */
void linear(const Linear *job, int threads) {
    Share shares[threads];
    for (int thread = 0; thread < threads; thread++) shares[thread] = share_of(job, thread, threads);
#pragma omp parallel for num_threads(threads)
    for (int thread = 0; thread < threads; thread++)
        for (int turn = 0; turn < threads; turn++) finish(&shares[(thread + turn) % threads]);
}
