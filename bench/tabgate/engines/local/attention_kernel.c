/* Attention over a prefix tree, in float32. compiled_kernels.py builds this file, and attention_kernel.py calls it.
 *
 * A block of queries lies across the lanes of three vectors. Each number of a key or a value is multiplied with whole
 * vectors, so neither has to be laid out anew, and the softmax needs no sum across lanes. The keys are taken a tile at
 * a time, with a running maximum and sum, so that the scores never leave the first-level cache.
 */

#include <stdlib.h>
#include <string.h>

#include "vectors.h"

/* ROWS by VECTORS sums, VECTORS operands and one factor fill the 16 registers of AVX2. */
#define VECTORS 3
#define ROWS 4
#define BLOCK (VECTORS * LANES)
#define TILE 64
#define WIDEST_HEAD 256
#define HIDDEN -1e30f

/* One number for each query of a block. */
typedef union {
    floats vector[VECTORS];
    float query[BLOCK];
} Across;

/* As `AttentionArguments` in attention_kernel.py. Strides count numbers, not bytes. */
typedef struct {
    const float *queries, *keys, *values;
    const uint8_t *visible;
    float *output;
    int64_t tokens, heads, key_heads, width, shared, slots;
    int64_t token_stride, head_stride, key_head_stride;
    float scale;
} Attention;

/* The softmax of a block of queries, over the keys so far. */
typedef struct {
    Across queries[WIDEST_HEAD], output[WIDEST_HEAD], largest, mass;
} Softmax;

/* The scores of ROWS keys. */
static inline void score(const Across *queries, const float *const *keys, int64_t width, Across *scores) {
    floats sums[ROWS][VECTORS] = {0};
#pragma GCC unroll 4
    for (int64_t place = 0; place < width; place++)
        for (int row = 0; row < ROWS; row++)
            for (int v = 0; v < VECTORS; v++) sums[row][v] += keys[row][place] * queries[place].vector[v];
    for (int row = 0; row < ROWS; row++)
        for (int v = 0; v < VECTORS; v++) scores[row].vector[v] = sums[row][v];
}

/* Scale ROWS places of the output, from `place` on, and add the weighted values to them. */
static inline void add_values(
    const Across *weights, const float *const *values, int count, int64_t place, const Across *scale, Across *output
) {
    floats sums[ROWS][VECTORS];
    for (int row = 0; row < ROWS; row++)
        for (int v = 0; v < VECTORS; v++) sums[row][v] = output[place + row].vector[v] * scale->vector[v];
#pragma GCC unroll 4
    for (int key = 0; key < count; key++)
        for (int row = 0; row < ROWS; row++)
            for (int v = 0; v < VECTORS; v++) sums[row][v] += values[key][place + row] * weights[key].vector[v];
    for (int row = 0; row < ROWS; row++)
        for (int v = 0; v < VECTORS; v++) output[place + row].vector[v] = sums[row][v];
}

/* Turn a tile's scores into weights. `scale` is what the weights of the earlier tiles have to be multiplied by. */
static inline void weigh(Softmax *softmax, Across *scores, int count, Across *scale) {
    Across largest = softmax->largest, mass = {0};
    for (int key = 0; key < count; key++)
        for (int v = 0; v < VECTORS; v++) largest.vector[v] = larger(largest.vector[v], scores[key].vector[v]);
    for (int key = 0; key < count; key++)
        for (int v = 0; v < VECTORS; v++) {
            scores[key].vector[v] = power_of_two(scores[key].vector[v] - largest.vector[v]);
            mass.vector[v] += scores[key].vector[v];
        }
    for (int v = 0; v < VECTORS; v++) {
        scale->vector[v] = power_of_two(softmax->largest.vector[v] - largest.vector[v]);
        softmax->mass.vector[v] = softmax->mass.vector[v] * scale->vector[v] + mass.vector[v];
    }
    softmax->largest = largest;
}

/* List the slots that the tokens from `first` to `last` see: those that all of them see, then the others. For each slot
 * after the shared ones, `seen_by` gets a bit for each of those tokens that sees it. */
static int64_t list_slots(
    const Attention *job, int64_t first, int64_t last, int32_t *slots, uint64_t *seen_by, int64_t *seen_by_all
) {
    int64_t near = job->slots - job->shared, count = 0;
    uint64_t all = ((uint64_t)2 << (last - first)) - 1;
    memset(seen_by, 0, near * sizeof(uint64_t));
    for (int64_t token = first; token <= last; token++) {
        const uint8_t *restrict visible = job->visible + token * near;
        for (int64_t slot = 0; slot < near; slot++) seen_by[slot] |= (uint64_t)visible[slot] << (token - first);
    }
    for (int64_t slot = 0; slot < job->shared; slot++) slots[count++] = slot;
    for (int64_t slot = 0; slot < near; slot++)
        if (seen_by[slot] == all) slots[count++] = job->shared + slot;
    *seen_by_all = count;
    for (int64_t slot = 0; slot < near; slot++)
        if (seen_by[slot] && seen_by[slot] != all) slots[count++] = job->shared + slot;
    return count;
}

/* Hide one key from the queries whose token has no bit in `seen_by`. `token` is each query's token. */
static inline void hide(Across *scores, uint64_t seen_by, const int64_t *token, const ints *places) {
    for (int v = 0; v < VECTORS; v++) {
        int32_t bits = seen_by >> (token[v * LANES] - token[0]);
        ints seen = (bits & places[v]) != 0;
        scores->vector[v] = (floats)((seen & (ints)scores->vector[v]) | (~seen & (ints)((floats){0} + HIDDEN)));
    }
}

/* The queries of one key head are numbered by token, then by head. This answers BLOCK of them, from `first` on. */
static void attend_block(const Attention *job, int64_t key_head, int64_t first, int32_t *slots, uint64_t *seen_by) {
    int64_t groups = job->heads / job->key_heads, width = job->width;
    int64_t token[BLOCK], head[BLOCK];
    /* The bit of each query's token, counted from the first token of its vector. */
    ints places[VECTORS];
    Softmax softmax;
    for (int query = 0; query < BLOCK; query++) {
        /* The last block is filled up with its last query. */
        int64_t number = first + query < job->tokens * groups ? first + query : job->tokens * groups - 1;
        token[query] = number / groups;
        places[query / LANES][query % LANES] = 1 << (token[query] - token[query / LANES * LANES]);
        head[query] = key_head * groups + number % groups;
        const float *given = job->queries + token[query] * job->token_stride + head[query] * job->head_stride;
        for (int64_t place = 0; place < width; place++)
            softmax.queries[place].query[query] = given[place] * (job->scale * LOG2_E);
        softmax.largest.query[query] = HIDDEN;
        softmax.mass.query[query] = 0;
    }
    memset(softmax.output, 0, width * sizeof(Across));

    int64_t seen_by_all, total = list_slots(job, token[0], token[BLOCK - 1], slots, seen_by, &seen_by_all);
    for (int64_t start = 0; start < total; start += TILE) {
        int count = total - start < TILE ? total - start : TILE;
        const float *keys[TILE], *values[TILE];
        for (int key = 0; key < TILE; key++) {
            int64_t offset = key_head * job->key_head_stride + slots[start + (key < count ? key : 0)] * width;
            keys[key] = job->keys + offset;
            values[key] = job->values + offset;
        }
        Across scores[TILE], scale;
        for (int key = 0; key < count; key += ROWS) {
            for (int row = 0; row < ROWS; row++)
                for (int64_t place = 0; place < width; place += 16) {
                    __builtin_prefetch(values[key + row] + place);
                    __builtin_prefetch(keys[key + row] + 2 * ROWS * width + place);
                }
            score(softmax.queries, keys + key, width, scores + key);
        }
        for (int64_t key = seen_by_all > start ? seen_by_all - start : 0; key < count; key++)
            hide(scores + key, seen_by[slots[start + key] - job->shared], token, places);
        weigh(&softmax, scores, count, &scale);
        for (int64_t place = 0; place < width; place += ROWS)
            add_values(scores, values, count, place, &scale, softmax.output);
    }

    for (int64_t place = 0; place < width; place++)
        for (int v = 0; v < VECTORS; v++) softmax.output[place].vector[v] /= softmax.mass.vector[v];
    for (int query = 0; query < BLOCK; query++) {
        float *output = job->output + (token[query] * job->heads + head[query]) * width;
        for (int64_t place = 0; place < width; place++) output[place] = softmax.output[place].query[query];
    }
}

void attend(const Attention *job, int threads) {
    int64_t blocks = (job->tokens * (job->heads / job->key_heads) + BLOCK - 1) / BLOCK;
#pragma omp parallel num_threads(threads)
    {
        int32_t *slots = malloc(job->slots * sizeof(int32_t));
        uint64_t *seen_by = malloc(job->slots * sizeof(uint64_t));
#pragma omp for schedule(dynamic)
        for (int64_t block = 0; block < job->key_heads * blocks; block++)
            attend_block(job, block / blocks, block % blocks * BLOCK, slots, seen_by);
        free(slots);
        free(seen_by);
    }
}
