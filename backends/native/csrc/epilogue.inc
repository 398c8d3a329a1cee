/* What becomes of a convolution's sums. */

/* Activates a biased sum, adds the residual and stores up to `count` channels of one output pixel. */
INLINE void finish(vec sum, vec slope, const struct tensor *residual, const struct tensor *output, ptrdiff_t pixel,
                   int channel, int count) {
    sum = vec_gentle_leaky(sum, slope);
    if (residual->data) sum += vec_load(residual->data + pixel * residual->pixel_stride + channel);
    store_up_to(output->data + pixel * output->pixel_stride + channel, sum, count);
}

/* Enough vectors at once to hide the latency of a long activation. */
enum { PASS_VECTORS = 4 };

/* `down` pixels of `across` vectors each, of which the last has `in_last` values. */
INLINE void activate_vectors(struct second_pass *p, struct tensor *output, int down, int across, int in_last,
                             enum activation_kind kind) {
    vec x[PASS_VECTORS];
    UNROLL for (int i = 0; i < down * across; i++) {
        x[i] = vec_load(output->data + i / across * output->pixel_stride + i % across * LANES);
        x[i] = activate(x[i], kind, p->activation.first, p->activation.second);
    }
    if (p->residual.data) {
        UNROLL for (int i = 0; i < down * across; i++)
            x[i] += vec_load(p->residual.data + i / across * p->residual.pixel_stride + i % across * LANES);
        p->residual.data += down * p->residual.pixel_stride;
    }
    UNROLL for (int i = 0; i < down * across; i++)
        store_up_to(output->data + i / across * output->pixel_stride + i % across * LANES, x[i], in_last);
    output->data += down * output->pixel_stride;
}

INLINE void second_pass_as(const struct second_pass *pass, const struct tensor *tensor, struct range pixels,
                           struct range channels, enum activation_kind kind) {
    struct second_pass p = *pass;
    struct tensor output = *tensor;
    for (int c = channels.begin; c < channels.end;) {
        output.data = tensor->data + pixels.begin * output.pixel_stride + c;
        if (p.residual.data) p.residual.data = pass->residual.data + pixels.begin * p.residual.pixel_stride + c;
        int left = pixels.end - pixels.begin;
        if (channels.end - c >= PASS_VECTORS * LANES) {
            for (; left; left--) activate_vectors(&p, &output, 1, PASS_VECTORS, LANES, kind);
            c += PASS_VECTORS * LANES;
            continue;
        }
        for (; left >= PASS_VECTORS && channels.end - c >= LANES; left -= PASS_VECTORS)
            activate_vectors(&p, &output, PASS_VECTORS, 1, LANES, kind);
        for (; left; left--) activate_vectors(&p, &output, 1, 1, channels.end - c, kind);
        c += LANES;
    }
}

static __attribute__((noinline)) void KERNEL(second_pass)(const struct second_pass *pass, const struct tensor *output,
                                                          struct range pixels, struct range channels) {
    SPECIALISE(kind, pass->activation.kind - 1, ACTIVATION_KINDS - 1,
               second_pass_as(pass, output, pixels, channels, kind + 1));
}

INLINE void second_pass(const struct epilogue *e, const struct tensor *output, struct range pixels,
                        struct range channels) {
    if (e->second_pass.activation.kind) KERNEL(second_pass)(&e->second_pass, output, pixels, channels);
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
