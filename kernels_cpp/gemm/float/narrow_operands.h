// Brings the operands of narrow products into a form that their micro-kernel reads fast.
#pragma once

#include "gemm/float/product.h"

namespace kp::gemm::floats {

// Where an operand is read: as it lies, or from a float32 copy whose rows or columns are contiguous.
enum class Form { kInPlace, kByRows, kByColumns };

// What the lanes run along, which decides the forms.
enum class Method {
  kNarrow,     // a row of `b`, in `narrow`
  kTall,       // a column of `a`, in `narrow`
  kOneColumn,  // k, in `narrow`
  kDots,       // k, in `dots`
  kTiles,      // a row of `b`: its whole vectors in `tiles`, and the rest in `narrow`
};

Method method_for(const Product& product, Index lanes);
Form form_of_a(const Product& product, Method method);
Form form_of_b(const Product& product, Method method);

// Matrices that lie `next` elements apart.
struct Matrices {
  Matrix first;
  Index count, rows, columns, next;
};

struct Staged {
  Stack<const float> stack;
  Index column_stride;
};

// The most scratch memory that a Stager needs. It is a multiple of a cache line.
Index floats_to_stage(Index count, Index rows, Index columns);

// Reads one operand, piece after piece. A copy that several pieces share is made once.
class Stager {
 public:
  Stager(Form form, float* scratch, const Microkernels& microkernels)
      : form_(form), scratch_(scratch), microkernels_(microkernels) {}

  Staged read(const Matrices& from) {
    const Matrix& first = from.first;
    if (form_ == Form::kInPlace)
      return {{static_cast<const float*>(first.data), first.row_stride, from.next}, first.column_stride};
    return copy(from);
  }

 private:
  Staged copy(Matrices from);
  Stack<const float> copy_by_rows(const Matrices& from) const;

  const Form form_;
  float* const scratch_;
  const Microkernels& microkernels_;
  Matrices copied_{};
  Staged staged_{};
};

}  // namespace kp::gemm::floats
