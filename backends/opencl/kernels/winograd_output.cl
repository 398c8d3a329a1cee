#include "epilogue.h"
#include "winograd.h"

kernel void winograd_output(READS(real, input), RESULT_OPERANDS, Sizes given) {
    const Sizes s = SIZES(given);
    DECLARE_PATCH;

    /* Residuals are loaded with the rest, and not each between two stores, where the wait would add up. */
    floats v[SPAN * SPAN], others[OUTPUTS][OUTPUTS];
    input += input_at + patch * s.channels + channel;
    EACH(position, SPAN * SPAN) v[position] = load_lanes(input + position * s.patches * s.channels);
    EACH(row, OUTPUTS) EACH(column, OUTPUTS) {
        const int pixel = min(top + row, s.height - 1) * s.width + min(left + column, s.width - 1);
        others[row][column] = RESIDUAL ? load_lanes(residual + residual_at + pixel * s.residual_pitch + channel) : 0.0f;
    }
    EACH(column, SPAN) transform_output(v + column, SPAN);
    EACH(row, OUTPUTS) transform_output(v + row * SPAN, 1);
    EACH(row, OUTPUTS) EACH(column, OUTPUTS) {
        const floats x = finished(v[row * SPAN + column], bias + bias_at + channel, others[row][column]);
        const int pixel = (top + row) * s.width + left + column;
        if (top + row < s.height && left + column < s.width)
            store_lanes(output + output_at + pixel * s.output_pitch + channel, x);
    }
}
