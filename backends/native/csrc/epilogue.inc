/* What becomes of a convolution's sums. */

/* Activates a biased sum, adds the residual and stores up to `count` channels of one output pixel. */
INLINE void finish(vec sum, vec slope, const struct tensor *residual, const struct tensor *output, ptrdiff_t pixel,
                   int channel, int count) {
    sum = vec_gentle_leaky(sum, slope);
    if (residual->data) sum += vec_load(residual->data + pixel * residual->pixel_stride + channel);
    store_up_to(output->data + pixel * output->pixel_stride + channel, sum, count);
}

INLINE void finish_block_as(const struct finishing *f, const struct tensor *output, const real *sums, ptrdiff_t stride,
                            ptrdiff_t pixel, int pixels, struct range channels, enum activation_kind kind) {
    const float first = f->activation.first, second = f->activation.second;
    const bool scales = f->scale, quantizes = f->output_scale;
    __attribute__((unused)) const bool as_words = f->writes_words;
    const bool adds_before = f->residual.data && f->residual_first, adds_after = f->residual.data && !f->residual_first;
    __attribute__((unused)) const float output_scale = quantizes ? *f->output_scale : 1;
    const ptrdiff_t output_stride = output->pixel_stride, residual_stride = f->residual.pixel_stride;

    for (int c = channels.begin; c < channels.end; c += LANES, sums += LANES) {
        const vec scale = scales ? vec_load(f->scale + c) : vec_splat(1);
        const vec shift = scales ? vec_load(f->shift + c) : vec_splat(0);
        const real *residual = f->residual.data ? f->residual.data + pixel * residual_stride + c : NULL;
        real *row = output->data + pixel * output_stride;
        for (int at = 0; at < pixels; at++, row += output_stride) {
            vec x = vec_fma(shift, vec_load(sums + at * stride), scale);
            if (adds_before) x += vec_load(residual + at * residual_stride);
            x = activate(x, kind, first, second);
            if (adds_after) x += vec_load(residual + at * residual_stride);
#ifdef HAS_WORDS
            if (quantizes) {
                store_quantized(row, c, vec_quantize(x, output_scale), channels.end - c, as_words);
                continue;
            }
#endif
            store_up_to(row + c, x, channels.end - c);
        }
    }
}

/* `sums` has `stride` values for each of the output's `pixels` from `pixel` on, and starts at their first channel. */
static __attribute__((noinline)) void KERNEL(finish_block)(const struct finishing *f, const struct tensor *output,
                                                           const real *sums, ptrdiff_t stride, ptrdiff_t pixel,
                                                           int pixels, struct range channels) {
    SPECIALISE(kind, f->activation.kind, ACTIVATION_KINDS,
               finish_block_as(f, output, sums, stride, pixel, pixels, channels, kind));
}
