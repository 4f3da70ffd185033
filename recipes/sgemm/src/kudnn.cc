// KuDNN is asked only for what its guide shows: dense row-major operands, alpha 1 and beta 0.
// Transposes, padding and scaling are done here, at the cost of a copy.
#include <cstddef>
#include <exception>
#include <vector>

#include "backend.h"
#include "kudnn.hpp"

namespace {

// op(matrix), which is rows x columns, as a dense column-major array.
const float* dense(const float* matrix, bool transposed, std::size_t rows, std::size_t columns, std::size_t ld,
                   std::vector<float>& copy) {
  if (!transposed && ld == rows) return matrix;
  copy.resize(rows * columns);
  for (std::size_t j = 0; j < columns; ++j) {
    for (std::size_t i = 0; i < rows; ++i) copy[i + j * rows] = matrix[transposed ? j + i * ld : i + j * ld];
  }
  return copy.data();
}

void multiply_row_major(const float* a, const float* b, float* c, int m, int n, int k) {
  using Type = KuDNN::Element::TypeT;
  const KuDNN::TensorInfo source = {KuDNN::Shape(m, k), Type::F32, KuDNN::Layout::AB};
  const KuDNN::TensorInfo weights = {KuDNN::Shape(k, n), Type::F32, KuDNN::Layout::AB};
  const KuDNN::TensorInfo destination = {KuDNN::Shape(m, n), Type::F32, KuDNN::Layout::AB};
  const int threads = SGEMM_KUDNN_THREADS;
  KuDNN::Gemm(source, weights, destination, threads).Run(a, b, c, 1.0f, 0.0f, threads);
}

void run(const sgemm_product& p) {
  std::vector<float> a_copy, b_copy;
  const float* a = dense(p.a, p.transpose_a, p.m, p.k, p.lda, a_copy);
  const float* b = dense(p.b, p.transpose_b, p.k, p.n, p.ldb, b_copy);
  // Read as row-major, each matrix is its own transpose: c' = b' a'.
  if (p.alpha == 1 && p.beta == 0 && p.ldc == p.m) return multiply_row_major(b, a, p.c, p.n, p.m, p.k);

  const std::size_t rows = p.m, columns = p.n;
  std::vector<float> product(rows * columns);
  multiply_row_major(b, a, product.data(), p.n, p.m, p.k);
  for (std::size_t j = 0; j < columns; ++j) {
    for (std::size_t i = 0; i < rows; ++i) {
      float& value = p.c[i + j * p.ldc];
      value = p.alpha * product[i + j * rows] + (p.beta == 0 ? 0 : p.beta * value);
    }
  }
}

}  // namespace

sgemm_status sgemm_backend_run(const sgemm_product* product) {
  try {
    run(*product);
    return SGEMM_OK;
  } catch (const std::exception& error) {
    return sgemm_fail(SGEMM_BACKEND_FAILED, "KuDNN", error.what());
  }
}
