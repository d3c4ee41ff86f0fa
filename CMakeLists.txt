cmake_minimum_required(VERSION 3.26)
project(gramian LANGUAGES CXX)

option(GRAMIAN_WERROR "Treat compiler warnings as errors" OFF)
option(GRAMIAN_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
set(GRAMIAN_ISA "" CACHE STRING "Build only this core: baseline, avx2 or avx512. Empty builds all")

if(MSVC OR (WIN32 AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU"))
  # MSVC has no vector extensions, and GCC does not align AVX values on the stack there.
  message(FATAL_ERROR "On Windows gramian needs Clang. `pip install .` fetches one.")
endif()
if(CMAKE_OSX_ARCHITECTURES MATCHES ";")
  message(FATAL_ERROR "gramian builds for one architecture at a time: name one in ARCHFLAGS.")
endif()
# Linking with these is harmful too: it turns off denormal numbers for the whole process.
if("${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_RELEASE} ${CMAKE_MODULE_LINKER_FLAGS}" MATCHES
   "-Ofast|-f(fast|associative|reciprocal)-math|-funsafe-math-optimizations|-ffp-model=(fast|aggressive)")
  message(FATAL_ERROR "gramian would compute wrong values with ${CMAKE_MATCH_0}. "
    "Remove it from CXXFLAGS and LDFLAGS.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

if(SKBUILD AND CMAKE_CROSSCOMPILING)  # the interpreter at hand knows nothing of the target
  find_package(Python REQUIRED COMPONENTS Development.Module)
  set(Python_SOABI ${SKBUILD_SOABI})
else()
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
endif()
set(PYBIND11_NOPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

include_directories(cpp)
add_compile_options(-Wall -Wextra -ffp-contract=fast -fno-math-errno -fno-trapping-math)
# `omp simd` is only a hint, but Clang warns about each instance of a loop that it leaves scalar.
add_compile_options($<$<CXX_COMPILER_ID:Clang,AppleClang>:-Wno-pass-failed>)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${GRAMIAN_WERROR})
if(GRAMIAN_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_compile_options(${sanitizers} -fno-omit-frame-pointer -g1 -O1)
  add_link_options(${sanitizers})
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
endif()

if(GRAMIAN_BUNDLED_OPENMP)
  file(REAL_PATH "${GRAMIAN_BUNDLED_OPENMP}" runtime)
  install(FILES "${runtime}" DESTINATION gramian)
endif()
if(APPLE)
  # Two copies of libomp in one process call into each other, and crash. So the core takes the one
  # that scikit-learn uses, from its wheel or from conda, and its own only if there is neither.
  set(CMAKE_INSTALL_RPATH @loader_path/../sklearn/.dylibs @loader_path/../../.. @loader_path)
  set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
  set(CMAKE_SHARED_MODULE_CREATE_CXX_FLAGS -shared)  # Zig's linker crashes on -bundle
endif()

# Compiled once, for the baseline.
add_library(bindings OBJECT
  cpp/bindings/cells.cpp
  cpp/bindings/module.cpp
  cpp/bindings/svm.cpp
  cpp/runtime/buffer.cpp
  cpp/runtime/interrupt.cpp
  cpp/runtime/threads.cpp)
target_link_libraries(bindings PRIVATE pybind11::headers Python::Module OpenMP::OpenMP_CXX)
# Wheels have a C++ runtime of their own, whose exceptions other modules' pybind11 must not handle.
# So ours shares no state with theirs, nor, on macOS, any name that the loader would merge.
target_compile_definitions(bindings PRIVATE PYBIND11_COMPILER_TYPE="_gramian"
  $<$<PLATFORM_ID:Darwin>:pybind11=gramian_bindings>)

# Compiled for each instruction set.
file(GLOB core_sources CONFIGURE_DEPENDS cpp/gram/*.cpp cpp/local/*.cpp cpp/svm/*.cpp)

# Each instruction set has a module of its own. In a shared one, the linker could hand the baseline
# code an AVX copy of an inline function.
function(add_core instruction_set)
  if(GRAMIAN_ISA AND NOT GRAMIAN_ISA STREQUAL instruction_set)
    return()
  endif()
  set(name _core_${instruction_set})
  Python_add_library(${name} MODULE WITH_SOABI cpp/bindings/entry.cpp ${core_sources})
  target_compile_definitions(${name} PRIVATE GRAMIAN_MODULE_INIT=PyInit_${name})
  target_compile_options(${name} PRIVATE ${ARGN})
  target_link_libraries(${name} PRIVATE bindings OpenMP::OpenMP_CXX)
  install(TARGETS ${name} DESTINATION gramian)
endfunction()

add_core(baseline)
# The compiler is asked, since CMAKE_SYSTEM_PROCESSOR names the host's CPU on macOS.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" TARGET_IS_X86_64)
if(TARGET_IS_X86_64)
  add_core(avx2 -mavx2 -mfma)
  add_core(avx512 -mavx2 -mfma -mavx512f -mavx512dq -mavx512bw -mavx512vl -mprefer-vector-width=512)
endif()
if(GRAMIAN_ISA AND NOT TARGET _core_${GRAMIAN_ISA})
  message(FATAL_ERROR "GRAMIAN_ISA=${GRAMIAN_ISA} is not an instruction set of this target.")
endif()

Python_add_library(_cpu MODULE WITH_SOABI cpp/runtime/cpu_module.cpp)
install(TARGETS _cpu DESTINATION gramian)
