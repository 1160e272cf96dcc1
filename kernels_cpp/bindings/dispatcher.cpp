// The callable base of every op: bind the arguments, look up a plan, run it. It knows no particular op.
// It is a vectorcall type because pybind11's __call__ alone costs more than a small product.

#include <Python.h>
#include <structmember.h>

#include "bindings/arguments.h"
#include "bindings/bound.h"
#include "bindings/cache.h"
#include "bindings/execute.h"
#include "bindings/normalise.h"
#include "bindings/report.h"
#include "bindings/tensors.h"
#include "runtime/float_mode.h"

namespace kp::bindings {
namespace {

// Context variables: this thread's or task's options, as a plain tuple, and its open traces.
PyObject *local_options, *open_traces;

struct State {
  Signature signature;
  PlanCache plans;
};

struct Dispatcher {
  PyObject ob_base;
  vectorcallfunc vectorcall;
  State* state;
};

Dispatcher* as_dispatcher(PyObject* self) { return reinterpret_cast<Dispatcher*>(self); }

State& state_of(PyObject* self) {
  if (!as_dispatcher(self)->state) raise(PyExc_TypeError, "this op was not made by define_op or prepack");
  return *as_dispatcher(self)->state;
}

// Turns C++ exceptions into Python's.
template <class Body>
PyObject* guarded(const Body& body) {
  try {
    return body().release().ptr();
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const py::builtin_exception& error) {
    error.set_error();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    // pybind11 throws one of these when Python has no memory for an object.
    if (!PyErr_ExceptionMatches(PyExc_MemoryError)) PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

py::object current(PyObject* variable) {
  PyObject* value;
  if (PyContextVar_Get(variable, Py_None, &value) < 0) throw py::error_already_set();
  return own(value);
}

PlanCache::Found look_up(PyObject* self, State& state, Values& values, PyObject* forced, Key& key) {
  normalise(self, state.signature, values, key);
  if (!key.add(forced) || !key.add(current(local_options).ptr())) key.spoil();
  add_free_sizes(state.signature, values, key);
  return key.usable() ? state.plans.find(key) : PlanCache::Found{};
}

// Puts borrowed arrays in the place of tensors, if the call then has a plan that keeps them in C++. Otherwise
// it puts the tensors back, and finds nothing.
[[gnu::noinline]] PlanCache::Found plan_on_tensors(PyObject* self, State& state, Values& values,
                                                   PyObject* forced) {
  const std::vector<Parameter>& parameters = state.signature.parameters();
  Values tensors(values.size());
  for (size_t slot = 0; slot < values.size(); ++slot) {
    if (parameters[slot].role > Role::kArray || parameters[slot].fixed()) continue;
    if (const py::object array = borrow_tensor(values[slot]))
      tensors.set(slot, values[slot]), values.set(slot, array);
  }
  Key key;
  PlanCache::Found found = look_up(self, state, values, forced, key);
  if (found.plan && found.plan->runs_without_python()) return found;
  for (size_t slot = 0; slot < values.size(); ++slot) {
    if (tensors[slot]) values.set(slot, tensors[slot]);
  }
  return {};
}

// Apart from `call`, so that the key leaves the stack before a kernel runs.
[[gnu::noinline]] PlanCache::Found plan_for(PyObject* self, State& state, Values& values, PyObject* forced) {
  Key key;
  PlanCache::Found found = look_up(self, state, values, forced, key);
  if (found.plan) return found;

  const runtime::UsualFloatMode mode;
  const uint64_t epoch = PlanCache::epoch();
  // Finding a plan's range takes time, which is spent only once the rows have been seen to change.
  py::list relative;
  for (const uint64_t size : found.relative) relative.append(size);
  py::object source =
      call_python(py::handle(self).attr("_plan"), values.to_tuple(), py::handle(forced), relative);
  found.plan = std::make_shared<const Plan>(std::move(source), state.signature, values);
  if (key.usable()) state.plans.insert(key, found.plan, epoch);
  return found;
}

PyObject* call(PyObject* self, PyObject* const* arguments, size_t flags, PyObject* keywords) {
  return guarded([&] {
    State& state = state_of(self);
    Values values(state.signature.parameters().size());
    const Controls controls = state.signature.bind(arguments, PyVectorcall_NARGS(flags), keywords, values);
    const py::object traces = current(open_traces);
    PlanCache::Found found;
    if (traces.is_none() && has_tensor(values)) found = plan_on_tensors(self, state, values, controls.kernel);
    if (!found.plan) found = plan_for(self, state, values, controls.kernel);
    drop_zero_points_types(state.signature, values);
    return execute(*found.plan, found.more_rows, values, controls.out, traces);
  });
}

// Takes a plan and its values, for `bind`.
PyObject* compile(PyObject* self, PyObject* arguments) {
  PyObject *source, *given;
  if (!PyArg_ParseTuple(arguments, "OO!", &source, &PyTuple_Type, &given)) return nullptr;
  return guarded([&] {
    const Signature& signature = state_of(self).signature;
    Values values(signature.parameters().size());
    values.assign(borrow(given));
    return bind_for_c(Plan(borrow(source), signature, values));
  });
}

// The first half of a call, for `explain`: returns (values, out, kernel).
PyObject* bind(PyObject* self, PyObject* const* arguments, Py_ssize_t positional, PyObject* keywords) {
  return guarded([&] {
    const Signature& signature = state_of(self).signature;
    Values values(signature.parameters().size());
    const Controls controls = signature.bind(arguments, positional, keywords, values);
    Key key;
    normalise(self, signature, values, key);
    return py::make_tuple(values.to_tuple(), py::handle(controls.out), py::handle(controls.kernel));
  });
}

int initialise(PyObject* self, PyObject* arguments, PyObject*) {
  PyObject *name, *parameters;
  if (!PyArg_ParseTuple(arguments, "UO!", &name, &PyTuple_Type, &parameters)) return -1;
  PyObject* none = guarded([&] {
    if (as_dispatcher(self)->state) raise(PyExc_TypeError, "an op cannot be initialised twice");
    require_numpy();
    as_dispatcher(self)->state = new State{
        Signature(py::reinterpret_borrow<py::object>(name), py::reinterpret_borrow<py::tuple>(parameters))};
    // Before Python 3.12 a class written in Python does not inherit the flag.
    if (Py_TYPE(self)->tp_call == PyVectorcall_Call) Py_TYPE(self)->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
    return py::none();
  });
  Py_XDECREF(none);
  return none ? 0 : -1;
}

PyObject* create(PyTypeObject* type, PyObject*, PyObject*) {
  PyObject* self = type->tp_alloc(type, 0);
  if (self) as_dispatcher(self)->vectorcall = call;
  return self;
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  const State* state = as_dispatcher(self)->state;
  return state ? state->plans.traverse(visit, arg) : 0;
}

int clear(PyObject* self) {
  if (State* state = as_dispatcher(self)->state) state->plans.clear();
  return 0;
}

void destroy(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  delete as_dispatcher(self)->state;
  type->tp_free(self);
  Py_DECREF(type);
}

template <class Function>
void* erased(Function* function) {
  return reinterpret_cast<void*>(function);
}

}  // namespace

void bind_dispatcher(py::module_& module) {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(Dispatcher, vectorcall), READONLY}, {}};
  static PyMethodDef methods[] = {
      {"_bind", reinterpret_cast<PyCFunction>(erased(bind)), METH_FASTCALL | METH_KEYWORDS},
      {"_compile", compile, METH_VARARGS},
      {}};
  static PyType_Slot slots[] = {{Py_tp_new, erased(create)},
                                {Py_tp_init, erased(initialise)},
                                {Py_tp_call, erased(PyVectorcall_Call)},
                                {Py_tp_traverse, erased(traverse)},
                                {Py_tp_clear, erased(clear)},
                                {Py_tp_dealloc, erased(destroy)},
                                {Py_tp_members, members},
                                {Py_tp_methods, methods},
                                {}};
  static PyType_Spec spec = {"kernelpick._native.Dispatcher", sizeof(Dispatcher), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC |
                                 Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_IMMUTABLETYPE,
                             slots};
  module.attr("Dispatcher") = own(PyType_FromSpec(&spec));

  local_options = own(PyContextVar_New("kernelpick.options", nullptr)).release().ptr();
  open_traces = own(PyContextVar_New("kernelpick.traces", nullptr)).release().ptr();
  module.attr("local_options") = py::handle(local_options);
  module.attr("open_traces") = py::handle(open_traces);
  module.def("count_traces", [](int change) { traces_open += change; });
  module.def("use_openmp", [](uintptr_t parallel, uintptr_t thread_number) {
    openmp = {reinterpret_cast<decltype(openmp.parallel)>(parallel),
              reinterpret_cast<decltype(openmp.thread_number)>(thread_number)};
  });
  bind_tensors(module);
  module.def("forget_plans", &PlanCache::forget_all);
}

}  // namespace kp::bindings
