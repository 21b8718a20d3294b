/* The steps of a layer between its products, each in one pass over the rows. compiled_layer.py calls them. */

#include <math.h>
#include <stdint.h>

/* Divide each row by its root mean square, and multiply it with the weights. */
void normalise(
    const float *rows, const float *weights, float *restrict output, int count, int width, float epsilon, int threads
) {
#pragma omp parallel for num_threads(threads)
    for (int64_t number = 0; number < count; number++) {
        const float *row = rows + number * width;
        float squares = 0;
#pragma omp simd reduction(+ : squares)
        for (int place = 0; place < width; place++) squares += row[place] * row[place];
        float scale = 1 / sqrtf(squares / width + epsilon);
        for (int place = 0; place < width; place++) output[number * width + place] = weights[place] * (row[place] * scale);
    }
}

/* The rotary embedding, in place. Each number of a head's first half turns with its partner in the second. */
void rotate(float *vectors, const float *cosines, const float *sines, int tokens, int heads, int width, int threads) {
#pragma omp parallel for num_threads(threads)
    for (int64_t token = 0; token < tokens; token++)
        for (int head = 0; head < heads; head++) {
            const float *cosine = cosines + token * width, *sine = sines + token * width;
            float *first = vectors + (token * heads + head) * width, *second = first + width / 2;
#pragma omp simd
            for (int place = 0; place < width / 2; place++) {
                float turned = first[place] * cosine[place] - second[place] * sine[place];
                second[place] = second[place] * cosine[place] + first[place] * sine[place];
                first[place] = turned;
            }
        }
}
