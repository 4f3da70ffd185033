void Contract(const float *a, const float *b, float *c, int m, int k, int n);

inline void Run(const float *a, const float *b, float *c, int m, int k, int n,
                  bool adj_x, bool adj_y, bool trans_x, bool trans_y,
                  int batch_size) {
  Contract(a, b, c, m, k, n);
}
