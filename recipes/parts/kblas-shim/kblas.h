/* Stands in for KML's header in an OpenBLAS build. The scipy-openblas32 wheel puts a prefix on its names. */
#ifndef KBLAS_ON_OPENBLAS_H
#define KBLAS_ON_OPENBLAS_H

#include "cblas.h"

#define cblas_sgemm scipy_cblas_sgemm
#define BlasSetNumThreads scipy_openblas_set_num_threads

#endif
