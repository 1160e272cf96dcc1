// dynamic_quantize_matmul with SME1.

#include "ops/quantized/sme.h"

namespace kp::quantized {

#if KP_SME
namespace {

#define KP_WEIGHTS_STREAMING KP_STREAMING

KP_SME_BEGIN("sme,i8mm")
#include "simd/sme1.h"

#include "ops/quantized/sme_tiles.h"
KP_SME_END

#include "ops/quantized/sme_methods.h"

}  // namespace
#else
constexpr NotBuilt kDynamic;
#endif

constexpr char kNeeds[] = "sme and i8mm";

KP_DYNAMIC_KERNEL(KP_RUN_ON_SME(run<kDynamic, Path::kBlocked>), &kDynamic, .name = "sme1", .needs = kNeeds,
                  .prefer = kPreferOuterProducts, .priority = 60);
KP_DYNAMIC_KERNEL(KP_RUN_ON_SME(run<kDynamic, Path::kRows>), nullptr, .name = "sme1_rows", .needs = kNeeds,
                  .prefer = kPreferOneRow, .priority = 61);

}  // namespace kp::quantized
