void Contract(const float *a, const float *b, float *c, int m, int k, int n);

extern "C" void MatMul(const float *a, const float *b, float *c, int m, int k, int n) {
  Contract(a, b, c, m, k, n);
}
