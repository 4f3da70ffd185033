#ifndef CATLASS_KERNEL_H
#define CATLASS_KERNEL_H

#include <acl/acl.h>

namespace CatlassKernel {
struct KernelInfo {
  uint32_t m, n, k;
};
void BasicMatmul(uint32_t blockNum, aclrtStream stream, const KernelInfo &info);
void GroupedMatmul(uint32_t blockNum, aclrtStream stream, const KernelInfo &info);
void OptimizedMatmul(uint32_t blockNum, aclrtStream stream, const KernelInfo &info);
}  // namespace CatlassKernel

#endif  // CATLASS_KERNEL_H
