// The declarations that the SME1 and SME2 kernels of matmul and gemm share.
#pragma once

#include "kernelpick/sme.h"
#include "ops/matmul/driver.h"

namespace kp::matmul {

// A small product does not repay the changes of mode. `a` goes through ZA by rows, so a transposed one
// would be transposed twice.
constexpr char kPreferOuterProducts[] =
    "rows >= 4 and n >= 16 and rows * k * n >= 32768 and (prepacked or not trans_a)";
constexpr char kPreferOneRow[] = "rows == 1 and n >= 64 and k * n >= 32768 and (prepacked or not trans_b)";

}  // namespace kp::matmul

// From the instruction set's kMany and kOneRow.
#define KP_SME_PRODUCT_KERNELS(prefix, features, rank)                                            \
  KP_PRODUCT_KERNEL_WITH(16, kMany, always<Path::kBlocked>, KP_RUN_ON_SME, .name = prefix,        \
                         .needs = features, .when = kTypes, .prefer = kPreferOuterProducts,       \
                         .priority = rank);                                                       \
  KP_PRODUCT_KERNEL_WITH(16, kOneRow, always<Path::kRows>, KP_RUN_ON_SME, .name = prefix "_rows", \
                         .needs = features, .when = kTypes, .prefer = kPreferOneRow, .priority = rank + 1)
