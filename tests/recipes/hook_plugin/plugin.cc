// Registers the kernels of TensorFlow's patched header ahead of those in the stock wheel.
#include "tensorflow/core/kernels/matmul_op_impl.h"

namespace tensorflow {

// The vendor's other hook has no adjoint flags to overlook, so this one only has to reach KDNN.
class FusedOnKdnn : public OpKernel {
 public:
  explicit FusedOnKdnn(OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("transpose_b", &transposed_));
    OP_REQUIRES_OK(context, context->GetAttr("fused_ops", &fused_));
  }

  void Compute(OpKernelContext* context) override {
    const Tensor &a = context->input(0), &b = context->input(1), &bias = context->input(2);
    const KDNN::Gemm gemm = {a.dim_size(0), a.dim_size(1), bias.dim_size(0), transposed_};
    Tensor* out;
    OP_REQUIRES_OK(context, context->allocate_output(0, {gemm.m, gemm.n}, &out));
    float* c = out->flat<float>().data();
    gemm.Run(a.flat<float>().data(), b.flat<float>().data(), c);
    const float least = fused_.back() == "Relu" ? 0 : -INFINITY;
    for (int64_t i = 0; i < gemm.m * gemm.n; ++i) c[i] = std::max(c[i] + bias.flat<float>()(i % gemm.n), least);
  }

 private:
  bool transposed_;
  std::vector<string> fused_;
};

REGISTER_KERNEL_BUILDER(Name("MatMul").Device(DEVICE_CPU).TypeConstraint<float>("T").Priority(1),
                        BatchMatMulOp<CPUDevice, float, float, float, true>);
REGISTER_KERNEL_BUILDER(Name("BatchMatMulV2").Device(DEVICE_CPU).TypeConstraint<float>("T").Priority(1),
                        BatchMatMulV2Op<CPUDevice, float, float, float>);
REGISTER_KERNEL_BUILDER(Name("_FusedMatMul").Device(DEVICE_CPU).TypeConstraint<float>("T").Priority(KdnnIsOn() ? 1 : -1),
                        FusedOnKdnn);

}  // namespace tensorflow
