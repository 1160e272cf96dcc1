// Kernels that each run one instruction of an extension, and wrongly declare no `needs`.

#include <kernelpick/kernel.h>

namespace {

template <void (*kInstruction)()>
kp_status copy_after(const kp_call& call) {
  kInstruction();
  *kp::data<float>(*call.out) = *kp::data<float>(kp::argument(call, 0));
  return KP_DONE;
}

// Leaving streaming mode clears the vector registers, of which a callee must keep these.
#define KEPT "d8", "d9", "d10", "d11", "d12", "d13", "d14", "d15"

void dotprod() { asm volatile(".arch_extension dotprod\n sdot v0.4s, v0.16b, v0.16b" ::: "v0"); }
void i8mm() { asm volatile(".arch_extension i8mm\n smmla v0.4s, v0.16b, v0.16b" ::: "v0"); }
void sve() { asm volatile(".arch_extension sve\n cntb x0" ::: "x0"); }
void sme() { asm volatile(".arch_extension sme\n smstart\n zero {za}\n smstop" ::: KEPT); }
void sme2() { asm volatile(".arch_extension sme2\n smstart\n zero {zt0}\n smstop" ::: KEPT); }

}  // namespace

KP_KERNEL(.op = "tests.copy", .name = "dotprod", KP_RUN(copy_after<dotprod>));
KP_KERNEL(.op = "tests.copy", .name = "i8mm", KP_RUN(copy_after<i8mm>));
KP_KERNEL(.op = "tests.copy", .name = "sve", KP_RUN(copy_after<sve>));
KP_KERNEL(.op = "tests.copy", .name = "sme", KP_RUN(copy_after<sme>));
KP_KERNEL(.op = "tests.copy", .name = "sme2", KP_RUN(copy_after<sme2>));
