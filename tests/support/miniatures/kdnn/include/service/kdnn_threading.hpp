#pragma once

#include <cstdint>
#include <functional>

namespace KDNN::Threading {
struct ThreadpoolIface {
  virtual int GetNumThreads() const = 0;
  virtual bool IsInParallel() const = 0;
  virtual void ParallelFor(int n, int64_t cost, const std::function<void(int, int)> &work) = 0;
};
}  // namespace KDNN::Threading
