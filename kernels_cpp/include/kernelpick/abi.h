// The C interface between kernels and the call path. Each struct begins with its own size, so that
// fields can be added at the end. Any other change raises the version.
#ifndef KERNELPICK_ABI_H_
#define KERNELPICK_ABI_H_

#include <stddef.h>
#include <stdint.h>

#define KP_INTERFACE_VERSION 1

typedef enum kp_status { KP_DONE, KP_DECLINED, KP_OUT_OF_MEMORY, KP_FAILED, KP_BAD_VALUE } kp_status;

typedef enum kp_kind { KP_NONE, KP_ARRAY, KP_INTEGER, KP_REAL, KP_TEXT, KP_OTHER_KIND } kp_kind;

typedef enum kp_dtype {
  KP_OTHER_DTYPE,
  KP_BOOL,
  KP_INT8,
  KP_UINT8,
  KP_INT16,
  KP_UINT16,
  KP_INT32,
  KP_UINT32,
  KP_INT64,
  KP_UINT64,
  KP_FLOAT16,
  KP_BFLOAT16,
  KP_FLOAT32,
  KP_FLOAT64
} kp_dtype;

// The numbers of Python's logging module.
typedef enum kp_log_level { KP_DEBUG = 10, KP_INFO = 20, KP_WARNING = 30 } kp_log_level;

// One argument. Only the fields of its kind are set; an integer or a bool also sets `real`.
// Arrays are aligned and in native byte order. Packed weights keep their shape and type, and no data.
typedef struct kp_value {
  size_t size;
  kp_kind kind;
  kp_dtype dtype;
  int ndim;
  void* data;
  const ptrdiff_t* shape;
  const ptrdiff_t* strides;  // in bytes
  int64_t integer;
  double real;
  const char* text;  // UTF-8
} kp_value;

typedef struct kp_kernel kp_kernel;

// A result is C-contiguous. It lies apart from every argument, but for the one that `in_place` names.
typedef struct kp_call {
  size_t size;
  const kp_value* arguments;  // in the order of the op's signature, `arguments->size` bytes apart
  const kp_value* out;        // the results, `out->size` bytes apart; null if there are none
  void* packed;               // the weights in the kernel's layout, or null if the call is not prepacked
  int threads;                // the most that a parallel-for will use

  const struct kp_uses* used;  // for built-in kernels alone

  const char* const* names;  // of the parameters
  int argument_count, output_count;
} kp_call;

typedef kp_status (*kp_function)(const kp_call*);

// A way to store the arguments that an op `packs`. Its functions see only the constants, and must run on any
// CPU: weights are unpacked just when the layout's kernels cannot run.
typedef struct kp_layout {
  size_t size;
  const char* name;  // layouts with one name are interchangeable
  size_t (*bytes)(const kp_call*);
  kp_function pack;    // from the arguments into `packed`
  kp_function unpack;  // from `packed` into the arguments
} kp_layout;

// In C++, a declaration may leave fields out.
#ifdef __cplusplus
#define KP_DEFAULT(value) = value
#else
#define KP_DEFAULT(value)
#endif

struct kp_kernel {
  size_t size;
  const char* op;
  const char* name;
  const char* needs KP_DEFAULT("");   // CPU features
  const char* when KP_DEFAULT("");    // the calls that it is correct for
  const char* prefer KP_DEFAULT("");  // the calls that it is fast for
  int priority KP_DEFAULT(200);       // built-in kernels have 0 to 100
  const char* takes KP_DEFAULT("");   // the optional parameters that it supports, separated by spaces
  int strided KP_DEFAULT(0);          // whether it takes arrays that are not C-contiguous
  const kp_layout* layout KP_DEFAULT(nullptr);
  const char* not_built KP_DEFAULT(nullptr);  // why this build lacks it
  kp_function run KP_DEFAULT(nullptr);

  // For built-in kernels alone. A plug-in's are ignored.
  const char* uses KP_DEFAULT("");        // "op" or "op.kernel", and then " tiles" if it needs those
  const void* tiles KP_DEFAULT(nullptr);  // what it lends to the ops that use this one
  int built_in KP_DEFAULT(0);             // set as it is loaded

  const char* in_place KP_DEFAULT(nullptr);  // a parameter whose array may also be the first result

  // For a kernel that is compiled once for each target: their names, separated by spaces. Empty is the usual
  // ones.
  const char* targets KP_DEFAULT(nullptr);
};

// What the library does for a running kernel, on the calling thread or a worker.
typedef struct kp_host {
  size_t size;
  int log_level;
  size_t l2_bytes;  // how much of the L2 cache a thread may count on
  void (*log)(kp_log_level level, const char* file, int line, const char* message);
  void (*fail)(const char* message);  // gives the reason for a KP_FAILED or a KP_BAD_VALUE
  void (*parallel_for)(ptrdiff_t count, int threads, void (*task)(void*, ptrdiff_t), void* state);
  void* (*acquire_scratch)(size_t bytes);  // aligned to 64 bytes; null if memory ran out
  void (*release_scratch)(void);           // the last that this thread acquired
} kp_host;

// A plug-in exports `const kp_plugin* kernelpick_plugin(void)`. kernel.h does that for C++.
typedef struct kp_plugin {
  size_t size;
  int version;                            // KP_INTERFACE_VERSION; nothing below is read unless it is known
  void (*connect)(const kp_host* host);   // called before any kernel
  const kp_kernel* (*kernel)(int index);  // null past the last
} kp_plugin;

#endif  // KERNELPICK_ABI_H_
