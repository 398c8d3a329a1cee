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
