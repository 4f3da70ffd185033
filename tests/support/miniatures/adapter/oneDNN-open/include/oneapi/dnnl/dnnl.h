#include "oneapi/dnnl/dnnl_config.h"

// Multiplies, and returns the name of the implementation that did.
extern "C" const char *dnnl_matmul_primitive_desc_create(const float *a, const float *b, float *c, int m,
                                                         int k, int n);
