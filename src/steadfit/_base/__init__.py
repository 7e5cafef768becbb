"""What the numerics stand on: input conversion, compilation, SIMD and threads."""
