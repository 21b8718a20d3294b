/* Vectors as wide as the CPU has them, and the functions on them that both kernels use. */

#include <stdint.h>

#if defined(__AVX512F__)
#include <immintrin.h>
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif
#define LOG2_E 1.4426950408889634f

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));

static inline floats larger(floats first, floats second) {
#if LANES == 16
    /* In the linear kernel, gcc would leave the loop below as it is. */
    return _mm512_max_ps(first, second);
#else
    floats result;
    for (int lane = 0; lane < LANES; lane++) result[lane] = first[lane] > second[lane] ? first[lane] : second[lane];
    return result;
#endif
}

/* Two to the power of x <= 0, by a polynomial whose relative error is under 1e-7. It stops at 2^-100, since denormal
 * numbers are slow. */
static inline floats power_of_two(floats x) {
    /* Adding this rounds a number to a whole one, which then stands in the lowest bits. */
    const float rounder = 0x1.8p23f;
    x = larger((floats){0} - 100.0f, x);
    floats whole = x + rounder;
    floats rest = x - (whole - rounder);
    floats power = rest * 0.00132647271f + 0.00967151286f;
    power = power * rest + 0.0555073375f;
    power = power * rest + 0.240222421f;
    power = power * rest + 0.693146978f;
    power = power * rest + 1.0f;
    return (floats)((ints)power + ((ints)whole << 23));
}
