// What ONNX Runtime holds for each group of nodes that we took.
#pragma once

#include "providers/onnxruntime/api.h"
#include "runtime/memory.h"

namespace kp::ort {

class CompiledNode : public Computation {
 public:
  CompiledNode(const CompiledNode&) = delete;
  virtual ~CompiledNode() = default;

 protected:
  explicit CompiledNode(const Api& api)
      : Computation{.create_state = [](Computation* self, void*, void** state) -> Status* {
                      static_cast<CompiledNode*>(self)->loaded();
                      return *state = nullptr, nullptr;
                    },
                    .compute =
                        [](Computation* self, void*, KernelContext* context) {
                          CompiledNode& node = *static_cast<CompiledNode*>(self);
                          return node.api_.guarded([&] { runtime::prepare_thread(), node.run(context); });
                        },
                    .release_state = [](Computation*, void*) {}},
        api_(api) {}

  // By now ONNX Runtime has freed the weights that we packed.
  virtual void loaded() noexcept {}
  virtual void run(KernelContext* context) = 0;

  const Api& api_;
};

}  // namespace kp::ort
