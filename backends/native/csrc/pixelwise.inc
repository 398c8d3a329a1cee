/* What could not be fused into a convolution: sums, activations and copies. Each may work in place. */
#include <math.h>

#define FOR_EACH_PIXEL_IN_BAND(a, tile, y, x)                                                                     \
    for (int y = part_of(a->output.height, a->bands, tile).begin, end = part_of(a->output.height, a->bands, tile).end; \
         y < end; y++)                                                                                            \
        for (int x = 0; x < a->output.width; x++)

static void KERNEL(add)(const void *arguments, int tile, void *scratch) {
    const struct pixelwise_args *a = arguments;
    const int channels = a->output.channels;
    (void)scratch;
    FOR_EACH_PIXEL_IN_BAND(a, tile, y, x) {
        const float *input = pixel_at(&a->input, y, x), *other = pixel_at(&a->other, y, x);
        float *output = pixel_at(&a->output, y, x);
        for (int c = 0; c < channels; c += LANES)
            store_up_to(output + c, vec_load(input + c) + vec_load(other + c), channels - c);
    }
}

static void KERNEL(leaky)(const void *arguments, int tile, void *scratch) {
    const struct pixelwise_args *a = arguments;
    const int channels = a->output.channels;
    const vec slope = vec_splat(a->slope);
    (void)scratch;
    FOR_EACH_PIXEL_IN_BAND(a, tile, y, x) {
        const float *input = pixel_at(&a->input, y, x);
        float *output = pixel_at(&a->output, y, x);
        for (int c = 0; c < channels; c += LANES)
            store_up_to(output + c, vec_leaky(vec_load(input + c), slope), channels - c);
    }
}

static void KERNEL(sigmoid)(const void *arguments, int tile, void *scratch) {
    const struct pixelwise_args *a = arguments;
    (void)scratch;
    FOR_EACH_PIXEL_IN_BAND(a, tile, y, x) {
        const float *input = pixel_at(&a->input, y, x);
        float *output = pixel_at(&a->output, y, x);
        for (int c = 0; c < a->output.channels; c++) output[c] = 1 / (1 + expf(-input[c]));
    }
}

static void KERNEL(copy)(const void *arguments, int tile, void *scratch) {
    const struct copy_args *a = arguments;
    const int channels = a->output.channels;
    (void)scratch;
    FOR_EACH_PIXEL_IN_BAND(a, tile, y, x) {
        const float *input = a->input + y / a->repeat_y * a->row_stride + x / a->repeat_x * a->pixel_stride;
        float *output = pixel_at(&a->output, y, x);
        if (a->channel_stride == 1)
            for (int c = 0; c < channels; c += LANES) store_up_to(output + c, vec_load(input + c), channels - c);
        else
            for (int c = 0; c < channels; c++) output[c] = input[c * a->channel_stride];
    }
}
