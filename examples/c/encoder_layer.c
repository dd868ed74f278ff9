/* One transformer encoder layer, BERT's kind, on packed weights and with no Python in the process.
 *
 *   cc encoder_layer.c $(python -m tilewise --cflags --libs) -o encoder_layer
 *   ./encoder_layer [file for the output, as float32]
 */
#include <stdio.h>
#include <stdlib.h>
#include <tilewise.h>

enum { TOKENS = 48, HEADS = 4, HEAD_SIZE = 64, WIDTH = HEADS * HEAD_SIZE, HIDDEN = 4 * WIDTH };

typedef struct {
    ptrdiff_t inputs, outputs;
    tw_packed *weight;
    float bias[HIDDEN];
} Linear;

typedef struct {
    float weight[WIDTH], bias[WIDTH];
} Norm;

typedef struct {
    Linear query[HEADS], key[HEADS], value[HEADS], mix, widen, narrow;
    Norm after_attention, after_feed_forward;
} Layer;

static void check(tw_status status) {
    if (status == TW_OK) return;
    fprintf(stderr, "tilewise: %s\n", tw_last_error());
    exit(EXIT_FAILURE);
}

/* Stands in for reading a checkpoint: multiples of `step`, the same on every machine. */
static void read_values(float *values, int count, float step) {
    static uint32_t position;
    for (int i = 0; i < count; i++) values[i] = step * ((int)(position++ * 2654435761u >> 24) - 128);
}

/* The plain matrix is not needed once it is packed. */
static void read_linear(Linear *linear, int inputs, int outputs) {
    static float weight[WIDTH * HIDDEN];
    *linear = (Linear){.inputs = inputs, .outputs = outputs};
    read_values(weight, inputs * outputs, 0x1p-10f);
    read_values(linear->bias, outputs, 0x1p-10f);
    check(tw_pack_f32(inputs, outputs, weight, outputs, 1, &linear->weight));
}

static void read_norm(Norm *norm) {
    read_values(norm->weight, WIDTH, 0x1p-6f);
    read_values(norm->bias, WIDTH, 0x1p-10f);
}

static void read_layer(Layer *layer) {
    for (int head = 0; head < HEADS; head++) {
        read_linear(&layer->query[head], WIDTH, HEAD_SIZE);
        read_linear(&layer->key[head], WIDTH, HEAD_SIZE);
        read_linear(&layer->value[head], WIDTH, HEAD_SIZE);
    }
    read_linear(&layer->mix, WIDTH, WIDTH);
    read_linear(&layer->widen, WIDTH, HIDDEN);
    read_linear(&layer->narrow, HIDDEN, WIDTH);
    read_norm(&layer->after_attention);
    read_norm(&layer->after_feed_forward);
}

static void apply(const Linear *linear, const float *x, float *y, tw_activation activation) {
    check(tw_matmul_packed_f32(TOKENS, x, linear->inputs, 1, linear->weight, y, linear->outputs, 1,
                               linear->bias, activation));
}

static void add_and_normalise(const Norm *norm, float *x, const float *change) {
    for (int i = 0; i < TOKENS * WIDTH; i++) x[i] += change[i];
    check(tw_layer_norm_f32(x, norm->weight, norm->bias, x, TOKENS, WIDTH, 1e-12));
}

static void encode(const Layer *layer, float *x) {
    static float q[HEADS][TOKENS * HEAD_SIZE], k[HEADS][TOKENS * HEAD_SIZE];
    static float v[HEADS][TOKENS * HEAD_SIZE], attended[HEADS][TOKENS][HEAD_SIZE];
    static float joined[TOKENS][WIDTH], hidden[TOKENS * HIDDEN], change[TOKENS * WIDTH];
    for (int head = 0; head < HEADS; head++) {
        apply(&layer->query[head], x, q[head], TW_ACTIVATION_NONE);
        apply(&layer->key[head], x, k[head], TW_ACTIVATION_NONE);
        apply(&layer->value[head], x, v[head], TW_ACTIVATION_NONE);
    }
    check(tw_attention_f32(*q, *k, *v, **attended, 1, HEADS, HEADS, TOKENS, TOKENS, TOKENS,
                           HEAD_SIZE, HEAD_SIZE, 0.125, 0, TW_MASK_NONE, NULL, 0, 0, 0));
    for (int token = 0; token < TOKENS; token++)
        for (int i = 0; i < WIDTH; i++)
            joined[token][i] = attended[i / HEAD_SIZE][token][i % HEAD_SIZE];
    apply(&layer->mix, *joined, change, TW_ACTIVATION_NONE);
    add_and_normalise(&layer->after_attention, x, change);

    apply(&layer->widen, x, hidden, TW_ACTIVATION_GELU);
    apply(&layer->narrow, hidden, change, TW_ACTIVATION_NONE);
    add_and_normalise(&layer->after_feed_forward, x, change);
}

int main(int argc, char **argv) {
    static Layer layer; /* lives as long as the process; otherwise call tw_packed_free */
    static float x[TOKENS * WIDTH];
    read_layer(&layer);
    read_values(x, TOKENS * WIDTH, 0x1p-6f);
    encode(&layer, x);
    printf("tilewise %s on %s. The first token: %g %g ...\n", tw_version(), tw_target(), x[0], x[1]);

    if (argc < 2) return EXIT_SUCCESS;
    FILE *file = fopen(argv[1], "wb");
    if (file && fwrite(x, sizeof x, 1, file) == 1 && fclose(file) == 0) return EXIT_SUCCESS;
    perror(argv[1]);
    return EXIT_FAILURE;
}
