"""What the transposed GEMV gains for quantized weights and batches: an A that the host packs.

A port's beat holds `depth` terms for each of a few sums, so integer products are added before one
float multiplication scales them. All sizes are run-time values.
"""
