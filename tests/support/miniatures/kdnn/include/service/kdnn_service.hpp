#pragma once

namespace KDNN {
inline int Positive(int size) {
  if (size < 1) throw size;
  return size;
}
}  // namespace KDNN
