#include "bindings/tensors.h"

#include <array>
#include <utility>

namespace kp::bindings {
namespace {

// As much of DLPack 1's DLTensor and DLPackExchangeAPI as is used here.
struct DlTensor {
  void* data;
  int32_t device_type, device_id, ndim;
  uint8_t code, bits;
  uint16_t lanes;
  const int64_t *shape, *strides;  // in elements
  uint64_t byte_offset;
};

struct DlExchange {
  uint32_t major, minor;
  void* unused[4];
  int (*describe)(void* tensor, DlTensor* out);  // may be null
};

constexpr int kDlCpu = 1, kDlCodes = 5, kMostAxes = 8;

// An address below this may be just a view's offset into a storage that has been freed.
constexpr uint64_t kSurelyMapped = uint64_t{1} << 40;

// Python sets these at the first tensor that it sees. They last as long as the process.
struct Torch {
  PyObject *tensor, *parameter;  // the types; a subclass may mean anything
  PyObject *is_neg, *storage_offset;
  const DlExchange* exchange;
  std::array<std::array<PyObject*, 9>, kDlCodes> dtypes;  // by DLPack's code and the size in bytes
} torch;

// Null, with no error left, if it raises.
py::object ask(PyObject* method, PyObject* tensor) {
  PyObject* const answer = or_sleep_at_exit(PyObject_CallOneArg, method, tensor);
  if (!answer) PyErr_Clear();
  return py::reinterpret_steal<py::object>(answer);
}

bool has_memory(PyObject* value, const DlTensor& tensor) {
  const uint64_t address = reinterpret_cast<uintptr_t>(tensor.data);
  if (address >= kSurelyMapped) return true;
  const py::object offset = ask(torch.storage_offset, value);
  return offset && address > offset.cast<uint64_t>() * (tensor.bits / 8);
}

// A read-only array that owns no memory, for the caller to point elsewhere. Making one and dropping it would
// take a quarter of a small call, so some are kept. One that only this list refers to is free.
py::object spare_array(PyObject* dtype, int ndim) {
  static std::array<PyObject*, 8> spares;
  static size_t oldest;
  for (PyObject* const spare : spares) {
    if (spare && Py_REFCNT(spare) == 1 && PyArray_NDIM(as_array(spare)) == ndim &&
        reinterpret_cast<PyObject*>(PyArray_DESCR(as_array(spare))) == dtype)
      return borrow(spare);
  }
  static double nothing;
  const npy_intp zeros[kMostAxes] = {};
  py::object made =
      own(PyArray_NewFromDescr(&PyArray_Type, reinterpret_cast<PyArray_Descr*>(Py_NewRef(dtype)), ndim, zeros,
                               zeros, &nothing, /*flags=*/0, nullptr));
  PyObject*& place = spares[oldest++ % spares.size()];
  Py_XSETREF(place, Py_NewRef(made.ptr()));
  return made;
}

bool is_tensor(PyObject* value) {
  PyObject* const type = reinterpret_cast<PyObject*>(Py_TYPE(value));
  return type == torch.tensor || type == torch.parameter;
}

}  // namespace

bool has_tensor(const Values& values) {
  for (size_t slot = 0; torch.tensor && slot < values.size(); ++slot) {
    if (is_tensor(values[slot])) return true;
  }
  return false;
}

py::object borrow_tensor(PyObject* value) {
  if (!is_tensor(value)) return {};
  // DLPack shows a negated view's memory, and not its values.
  if (ask(torch.is_neg, value).ptr() != Py_False) return {};
  DlTensor tensor;
  if (torch.exchange->describe(value, &tensor)) return PyErr_Clear(), py::object();
  const int bytes = tensor.bits / 8;
  const bool is_plain = tensor.device_type == kDlCpu && tensor.lanes == 1 && tensor.code < kDlCodes &&
                        tensor.bits % 8 == 0 && bytes <= 8 && tensor.ndim <= kMostAxes && tensor.strides;
  PyObject* const dtype = is_plain ? torch.dtypes[tensor.code][bytes] : nullptr;
  if (!dtype) return {};

  py::object array = spare_array(dtype, tensor.ndim);
  auto& fields = *reinterpret_cast<PyArrayObject_fields*>(array.ptr());
  fields.data = static_cast<char*>(tensor.data) + tensor.byte_offset;
  bool is_as_before =
      reinterpret_cast<uintptr_t>(fields.data) % bytes == 0 && PyArray_ISALIGNED(as_array(array));
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    is_as_before &= std::exchange(fields.dimensions[axis], tensor.shape[axis]) == tensor.shape[axis];
    is_as_before &=
        std::exchange(fields.strides[axis], tensor.strides[axis] * bytes) == tensor.strides[axis] * bytes;
  }
  if (!is_as_before) PyArray_UpdateFlags(as_array(array), NPY_ARRAY_UPDATE_ALL);
  return has_memory(value, tensor) ? array : py::object();
}

void bind_tensors(py::module_& module) {
  module.def("borrow_tensors",
             [](py::object tensor, py::object parameter, py::capsule exchange, py::dict dtypes) {
               const DlExchange* const table = exchange.get_pointer<DlExchange>();
               if (table->major != 1 || !table->describe) return;
               for (const auto [key, dtype] : dtypes) {
                 const auto [code, bytes] = key.cast<std::pair<int, int>>();
                 torch.dtypes.at(code).at(bytes) = dtype.inc_ref().ptr();
               }
               torch.exchange = table;
               torch.is_neg = py::object(tensor.attr("is_neg")).release().ptr();
               torch.storage_offset = py::object(tensor.attr("storage_offset")).release().ptr();
               torch.tensor = tensor.release().ptr(), torch.parameter = parameter.release().ptr();
             });
}

}  // namespace kp::bindings
