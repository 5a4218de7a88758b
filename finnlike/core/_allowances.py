"""The figures of the promise in docs/exactness.md: how far fixed point may take a value."""

# Of a tensor's size: for an output, and for the input of a normalization or of a step that has no
# scale of its own, such as a sign, a comparison or an arg-max.
OF_SIZE = 2.0**-16
# For the input of a step that has a scale, the larger of a share of one level...
OF_STEP = 2.0**-12
# ...and a share of the largest level, since float32 has only so many digits.
OF_LIMIT = 2.0**-20
# From this size on, float32 loses an ordinary value that is added, so a constant is a mask.
LEAST_MASK = 2.0**26
