// A stand-in for the part of KuDNN's interface that the sgemm recipe uses, with the real signatures.
#ifndef KUDNN_STAND_IN_HPP
#define KUDNN_STAND_IN_HPP

#include <cstddef>

namespace KuDNN {

namespace Element {
enum class TypeT { F32 };
}
enum class Layout { AB };

struct Shape {
  template <typename Size>
  Shape(Size rows, Size columns) : rows(rows), columns(columns) {}
  std::size_t rows, columns;
};

struct TensorInfo {
  TensorInfo(const Shape& shape, Element::TypeT, Layout) : shape(shape) {}
  Shape shape;
};

class Gemm {
 public:
  Gemm(const TensorInfo& a, const TensorInfo& b, const TensorInfo& c, int threads = 0);
  void Run(const void* a, const void* b, void* c, const void* bias, float alpha = 1, float beta = 0,
           int threads = 0) const;
  void Run(const void* a, const void* b, void* c, float alpha = 1, float beta = 0, int threads = 0) const;

 private:
  int m_, n_, k_;
};

}  // namespace KuDNN

#endif
