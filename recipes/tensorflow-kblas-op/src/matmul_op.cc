// KblasMatMul: a float MatMul whose contraction is compiled with the patched header.
#define EIGEN_USE_THREADS

// First, so that no contraction in TensorFlow's headers is instantiated without it.
#include "tsl/framework/contraction/eigen_contraction_kernel.h"
//
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tensorflow {
namespace {

REGISTER_OP("KblasMatMul")
    .Input("a: float")
    .Input("b: float")
    .Output("product: float")
    .Attr("transpose_a: bool = false")
    .Attr("transpose_b: bool = false")
    .SetShapeFn(shape_inference::MatMulShape);

class KblasMatMul : public OpKernel {
 public:
  explicit KblasMatMul(OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("transpose_a", &transpose_a_));
    OP_REQUIRES_OK(context, context->GetAttr("transpose_b", &transpose_b_));
  }

  void Compute(OpKernelContext* context) override {
    const Tensor &a = context->input(0), &b = context->input(1);
    const int a_inner = transpose_a_ ? 0 : 1, b_inner = transpose_b_ ? 1 : 0;
    OP_REQUIRES(context, a.dims() == 2 && b.dims() == 2 && a.dim_size(a_inner) == b.dim_size(b_inner),
                errors::InvalidArgument("cannot multiply ", a.shape().DebugString(), " by ",
                                        b.shape().DebugString(), ": two matrices of one inner size are needed"));
    TensorShape shape;
    OP_REQUIRES_OK(context, shape.AddDimWithStatus(a.dim_size(1 - a_inner)));
    OP_REQUIRES_OK(context, shape.AddDimWithStatus(b.dim_size(1 - b_inner)));
    Tensor* product = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, shape, &product));
    if (product->NumElements() == 0) return;
    if (a.NumElements() == 0) {  // with a custom kernel, Eigen would leave the product unwritten
      product->flat<float>().setZero();
      return;
    }
    const Eigen::array<Eigen::IndexPair<Eigen::DenseIndex>, 1> over = {{{a_inner, b_inner}}};
    product->matrix<float>().device(context->eigen_cpu_device()) =
        a.matrix<float>().contract(b.matrix<float>(), over);
  }

 private:
  bool transpose_a_, transpose_b_;
};

REGISTER_KERNEL_BUILDER(Name("KblasMatMul").Device(DEVICE_CPU), KblasMatMul);

}  // namespace
}  // namespace tensorflow
