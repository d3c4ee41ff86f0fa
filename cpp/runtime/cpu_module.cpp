// gramian._cpu: tells which builds of the core this CPU can run. It is a module of its own,
// compiled for the baseline, because loading the wrong core would be an illegal instruction.
#include <Python.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace {

[[maybe_unused]] bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

PyObject* instruction_sets(PyObject*, PyObject*) {
#if defined(__x86_64__)
  // __builtin_cpu_supports would say the same, but Zig's runtime library always answers no.
  unsigned basic = 0, extended = 0, saved_registers = 0, a, b, c, d;
  __get_cpuid(1, &a, &b, &basic, &d);
  __get_cpuid_count(7, 0, &a, &extended, &c, &d);
  if (basic & bit_OSXSAVE) asm volatile("xgetbv" : "=a"(saved_registers), "=d"(d) : "c"(0));
  // The operating system must save the wider registers too.
  constexpr unsigned ymm_state = 0x06, zmm_state = 0xe0;
  if (has_all(saved_registers, ymm_state) && has_all(basic, bit_AVX | bit_FMA) &&
      has_all(extended, bit_AVX2)) {
    if (has_all(saved_registers, zmm_state) &&
        has_all(extended, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL)) {
      return Py_BuildValue("(sss)", "baseline", "avx2", "avx512");
    }
    return Py_BuildValue("(ss)", "baseline", "avx2");
  }
#endif
  return Py_BuildValue("(s)", "baseline");
}

PyMethodDef methods[] = {{"instruction_sets", instruction_sets, METH_NOARGS, nullptr}, {}};

PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_cpu", nullptr, 0, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace

PyMODINIT_FUNC PyInit__cpu() { return PyModuleDef_Init(&definition); }
