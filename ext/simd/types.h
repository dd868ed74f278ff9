/* The vector types. A target's header includes this once it has set VECTOR_BYTES. */
#pragma once

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef ureal ivec __attribute__((vector_size(VECTOR_BYTES)));
typedef ireal signed_vec __attribute__((vector_size(VECTOR_BYTES)));

/* LANES narrower values, for conversions. In float32, `singles` is `vec`. */
typedef float singles __attribute__((vector_size(LANES * 4)));
typedef uint32_t words __attribute__((vector_size(LANES * 4)));
typedef int32_t signed_words __attribute__((vector_size(LANES * 4)));
typedef uint16_t halves __attribute__((vector_size(LANES * 2)));
