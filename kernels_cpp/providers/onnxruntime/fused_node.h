// A group of nodes as ONNX Runtime runs it. It takes the GIL only to plan, for Python kernels, and to report.
#pragma once

#include <optional>

#include "providers/onnxruntime/compiled_node.h"
#include "providers/onnxruntime/gil.h"
#include "providers/onnxruntime/program.h"

namespace kp::ort {

class FusedNode : public CompiledNode {
 public:
  // `layer` is a _layer.Layer. It needs the GIL.
  FusedNode(const Api& api, py::object layer);

 private:
  // One run's inputs.
  struct Inputs {
    std::vector<const Tensor*> tensors;
    Shapes shapes;
    std::span<const int64_t> leading;  // the axes that count the rows
  };

  void loaded() noexcept override;
  void run(KernelContext* context) override;
  Inputs read_inputs(const KernelContext* context) const;
  py::list shapes_for_python(const Shapes& shapes) const;
  std::shared_ptr<const Program> program_for(const Shapes& shapes);
  void* make_output(KernelContext* context, size_t place, const Inputs& inputs,
                    std::span<const int64_t> shape) const;
  bool run_native(KernelContext* context, const Inputs& inputs, const Program& program) const;
  void run_in_python(KernelContext* context, const Inputs& inputs, const Program& program) const;

  const Reference layer_;
  const std::vector<size_t> input_places_;  // among the fused node's
  const size_t output_count_;
  const std::optional<int64_t> axis_;  // the first that does not count rows, as ONNX numbers axes
  const bool merges_leading_axes_;     // whether inputs need only have as many rows, in whatever shape
  const bool has_one_line_;            // whether there are rows only in a batch of one, whose pixels they are
  std::vector<void*> constants_;       // which the layer owns
  const std::shared_ptr<Programs> shared_programs_;
  Programs own_programs_;
};

}  // namespace kp::ort
