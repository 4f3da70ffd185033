// Calls one LAPACK routine that OpenBLAS replaces with its own, and one that it takes from Netlib.
#include <lapacke.h>
#include <stdio.h>

int main(void) {
  double factored[] = {2, 1, 1, 2}, symmetric[] = {2, 1, 1, 2}, x[] = {4, 5}, values[2];
  lapack_int pivots[2];
  if (LAPACKE_dgesv(LAPACK_COL_MAJOR, 2, 1, factored, 2, pivots, x, 2)) return 1;
  if (LAPACKE_dsyev(LAPACK_COL_MAJOR, 'N', 'U', 2, symmetric, 2, values)) return 1;
  printf("solution: %.3f %.3f\neigenvalues: %.3f %.3f\n", x[0], x[1], values[0], values[1]);
  return 0;
}
