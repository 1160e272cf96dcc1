// A host with no Python and with threads of its own, which runs plans as a model runtime would.
// It prints what it saw, for test_executor.py.

#include <cfenv>
#include <cstdio>
#include <thread>

#include "exec/run.h"
#include "exec/used.h"

namespace {

using namespace kp;

// Every task gets a new thread, which has no context and rounds upwards.
void on_new_threads(void* pool, Index count, int, runtime::Task task, void* state) {
  std::vector<std::thread> threads;
  for (Index index = 0; index < count; ++index)
    threads.emplace_back([=] { std::fesetround(FE_UPWARD), task(state, index); });
  for (std::thread& each : threads) each.join();
  *static_cast<Index*>(pool) += count;
}

struct Tally : runtime::Sink {
  void log(kp_log_level, const char*, int, const char*) override { ++logged; }
  void note(const runtime::InnerCall&) override { ++inner_calls; }

  int logged = 0, inner_calls = 0;
};

kp_status round_row(const kp_call& call) {
  for (Index i = 0; i < element_count(*call.out); ++i) {
    const float value = data<float>(argument(call, 0))[i];
    if (value < 0) throw std::runtime_error("a value is negative");
    data<float>(*call.out)[i] = __builtin_nearbyintf(value);
  }
  return KP_DONE;
}

// Each row is a task, which calls the other op's kernel.
kp_status round_rows(const kp_call& call) {
  const kp_value& x = argument(call, 0);
  const Index width = x.shape[1];
  parallel_for(x.shape[0], call.threads, [&](Index row) {
    KP_LOG_WARNING("row %td", row);
    const View from(data<float>(x) + row * width, KP_FLOAT32, {1, width});
    const View to(data<float>(*call.out) + row * width, KP_FLOAT32, {1, width});
    Used(call).run({&from.value(), 1}, to.value(), nullptr, 1);
  });
  return KP_DONE;
}

template <kp_status (*function)(const kp_call&)>
std::shared_ptr<const exec::Kernel> kernel(const char* op) {
  return std::make_shared<exec::Kernel>(kp_kernel{.op = op, .name = "only", .run = entry<function>}, "only",
                                        std::vector<std::string>{"x"});
}

// Made for two rows of two, and good for up to four.
exec::Plan make_plan() {
  exec::Plan plan{.range = {.low = 0, .high = 2}};
  plan.candidates.push_back({kernel<round_rows>("outer"), {{{0, 1, 1, {kernel<round_row>("inner")}}}}});
  for (std::vector<exec::Operand>* operands : {&plan.arguments, &plan.results}) {
    exec::Operand& rows = operands->emplace_back(View(nullptr, KP_FLOAT32, {2, 2}).value(), sizeof(float));
    rows.growing_axis = 0, rows.growth = 1, rows.is_dense = true;
  }
  return plan;
}

void run(const exec::Plan& plan, std::vector<float> x) {
  std::vector<float> y(x.size());
  void* const arrays[] = {x.data(), y.data()};
  Index tasks = 0;
  Tally tally;
  tally.wants_inner_calls = true;
  const exec::Outcome outcome =
      exec::run(plan, arrays, {Index(x.size()) / 2 - 2}, {on_new_threads, &tasks, 2, &tally});
  if (outcome.status != KP_DONE) return void(std::puts(outcome.failure.c_str()));
  for (const float value : y) std::printf("%g ", value);
  std::printf("from %td tasks, %d records, %d inner calls\n", tasks, tally.logged, tally.inner_calls);
}

}  // namespace

int main() {
  host = &runtime::services();
  const exec::Plan plan = make_plan();
  run(plan, {0.25, 0.75, 1.25, 2.5});
  run(plan, {0.25, 0.75, 1.25, 2.5, 3.5, 4.25});
  run(plan, {0, 0, -1, 0});
  run(plan, std::vector<float>(10));
}
