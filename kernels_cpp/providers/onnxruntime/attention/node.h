// A node of attention or rotary, as ONNX Runtime runs it. Unlike a FusedNode, it looks at its inputs' values:
// they say how long the cache is, and where new keys go in it.
#pragma once

#include <cmath>
#include <functional>
#include <list>
#include <optional>

#include "providers/onnxruntime/attention/op_caller.h"
#include "providers/onnxruntime/compiled_node.h"

namespace kp::ort {

// A _group.Heads.
struct HeadsForm {
  // It needs the GIL.
  explicit HeadsForm(py::handle source);

  std::string kind;
  Index heads, groups, rotated;
  bool causal, interleaved, hides_true;
  std::optional<Index> window;
  std::optional<double> scale, softcap;
  float filler;
  std::vector<int> query_order, key_order, value_order, output_order;
};

class HeadsNode;

// One run of a node: its tensors, by the names that _patterns/attention.py gives them, and the two ops.
class HeadsRun {
 public:
  HeadsRun(const HeadsNode& node, KernelContext* context);

  const HeadsForm& form;

  View input(const char* name) const;
  bool has_output(const char* name) const;

  // In scratch memory if the model does not use it.
  View output(const char* name, kp_dtype dtype, std::span<const Index> shape);
  View output(const char* name, kp_dtype dtype, std::initializer_list<Index> shape) {
    return output(name, dtype, std::span(shape));
  }

  // It lasts as long as the run.
  View temporary(kp_dtype dtype, std::span<const Index> shape);
  View temporary(kp_dtype dtype, std::initializer_list<Index> shape) {
    return temporary(dtype, std::span(shape));
  }

  // Runs task(0) to task(count - 1) on ONNX Runtime's threads, if `bytes` are enough work for several.
  void share(Index count, Index bytes, const std::function<void(Index)>& task) const;

  // The arrays are of [batch, heads, tokens, size], `out` too. Without lengths, all keys count.
  void attention(const View& q, const View& k, const View& v, const View& mask, const View& lengths,
                 bool causal, const View& out) const;
  void rotary(const View& x, const View& cos, const View& sin, const View& positions, const View& out) const;

 private:
  const HeadsNode& node_;
  KernelContext* const context_;
  std::list<Scratch> temporaries_;
};

class HeadsNode : public CompiledNode {
 public:
  // `layer` is a _op_caller.HeadsLayer. It needs the GIL.
  HeadsNode(const Api& api, py::handle layer);

 private:
  friend HeadsRun;
  using Places = std::vector<std::pair<std::string, size_t>>;  // among the fused node's, by name

  void run(KernelContext* context) override;

  const HeadsForm form_;
  void (*const run_form_)(HeadsRun&);
  const Places inputs_, outputs_;
  const std::shared_ptr<OpCaller> attention_, rotary_;
};

// What each kind of node does.
void run_group_query(HeadsRun& run);
void run_multi_head(HeadsRun& run);
void run_onnx_attention(HeadsRun& run);
void run_spelt_out(HeadsRun& run);
void run_onnx_rotary(HeadsRun& run);
void run_microsoft_rotary(HeadsRun& run);

}  // namespace kp::ort
