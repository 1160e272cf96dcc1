// A plug-in that knows only version 1 of the C interface, spelt out so that no change to the header reaches
// it.

#include <stddef.h>
#include <stdint.h>

typedef struct {
  size_t size;
  int kind, dtype, ndim;
  float* data;
  const ptrdiff_t *shape, *strides;
  int64_t integer;
  double real;
  const char* text;
} Value;

typedef struct {
  size_t size;
  const Value *arguments, *out;
  void* packed;
  int threads;
} Call;

typedef struct {
  size_t size;
  const char *op, *name, *needs, *when, *prefer;
  int priority;
  const char* takes;
  int strided;
  const void* layout;
  const char* not_built;
  int (*run)(const Call*);
} Kernel;

typedef struct {
  size_t size;
  int log_level;
  size_t l2_bytes;
  void (*log)(int, const char*, int, const char*);
  void (*fail)(const char*);
  void (*parallel_for)(ptrdiff_t, int, void (*)(void*, ptrdiff_t), void*);
  void* (*acquire_scratch)(size_t);
  void (*release_scratch)(void);
} Host;

typedef struct {
  size_t size;
  int version;
  void (*connect)(const Host*);
  const Kernel* (*kernel)(int);
} Plugin;

enum { kDone = 0, kFailed = 3, kArray = 1, kFloat32 = 12 };

static const Host* host;

static const Value* argument(const Call* call, int index) {
  return (const Value*)((const char*)call->arguments + index * call->arguments->size);
}

static void one_row(void* state, ptrdiff_t row) {
  const Call* call = state;
  const Value *a = argument(call, 0), *b = argument(call, 1), *bias = argument(call, 2);
  const ptrdiff_t n = b->shape[1];
  float* products = host->acquire_scratch(n * sizeof(float));
  for (ptrdiff_t j = 0; j < n; ++j) products[j] = a->data[row] * b->data[j];
  for (ptrdiff_t j = 0; j < n; ++j)
    call->out->data[row * n + j] = products[j] + (bias->kind == kArray ? bias->data[j] : 0);
  host->release_scratch();
}

static int outer_product(const Call* call) {
  if (call->out->dtype != kFloat32 || call->out->ndim != 2)
    return host->fail("not a float32 matrix"), kFailed;
  host->parallel_for(call->out->shape[0], call->threads, one_row, (void*)call);
  return kDone;
}

static const Kernel kernel = {sizeof kernel, "matmul", "version1", "",   "k == 1", "",
                              200,           "bias",   0,          NULL, NULL,     outer_product};

static void connect(const Host* given) { host = given; }
static const Kernel* kernel_at(int index) { return index == 0 ? &kernel : NULL; }

const Plugin* kernelpick_plugin(void) {
  static const Plugin plugin = {sizeof plugin, 1, connect, kernel_at};
  return &plugin;
}
