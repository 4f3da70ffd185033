#include "catlass_kernel.h"

namespace CatlassKernel {
void BasicMatmul(uint32_t, aclrtStream stream, const KernelInfo &info) { Launch(stream, info.m); }
void GroupedMatmul(uint32_t, aclrtStream stream, const KernelInfo &info) { Launch(stream, info.n); }
void OptimizedMatmul(uint32_t, aclrtStream stream, const KernelInfo &info) { Launch(stream, info.k); }
}  // namespace CatlassKernel
