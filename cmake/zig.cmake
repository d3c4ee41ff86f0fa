# The toolchain for Windows and macOS: the Clang, libc++ and system headers in PyPI's ziglang. It is
# the same on those systems as in a cross build, which sets CMAKE_SYSTEM_NAME. LLVM's OpenMP must be
# in the folder $OpenMP_ROOT or in the active conda environment.
get_property(is_probe GLOBAL PROPERTY IN_TRY_COMPILE)
if(is_probe)  # which inherits the compiler and its target
  return()
endif()

execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import ziglang; print(*ziglang.__path__)"
  OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_program(ZIG zig PATHS "${folder}" NO_DEFAULT_PATH NO_CACHE REQUIRED)
set(CMAKE_CXX_COMPILER "${ZIG}" c++)

# The linker strips the modules, since the host's tools may not know their format.
set(CMAKE_STRIP "" CACHE FILEPATH "")
set(CMAKE_MODULE_LINKER_FLAGS_INIT -s)

set(system "${CMAKE_SYSTEM_NAME}")
if(NOT system)
  set(system "${CMAKE_HOST_SYSTEM_NAME}")
endif()
if(system STREQUAL "Windows")
  set(CMAKE_CXX_COMPILER_TARGET x86_64-windows-gnu)
  set(CMAKE_RC_COMPILER "${ZIG}")  # never run, but CMake wants one
  set(link_name lib/libomp.lib)
  set(runtime_name bin/libomp.dll)
else()
  set(cpu "${CMAKE_OSX_ARCHITECTURES}")
  if(NOT cpu)
    set(cpu "${CMAKE_HOST_SYSTEM_PROCESSOR}")
  endif()
  string(REPLACE arm64 aarch64 cpu "${cpu}")
  set(CMAKE_CXX_COMPILER_TARGET ${cpu}-macos.11.0)  # the first with C++20's atomic waits
  set(CMAKE_INSTALL_NAME_TOOL "${ZIG}")  # never run, but CMake wants one
  set(link_name lib/libomp.dylib)
  set(runtime_name lib/libomp.dylib)
endif()

find_path(openmp ${link_name} PATHS ENV OpenMP_ROOT ENV CONDA_PREFIX PATH_SUFFIXES Library
  NO_DEFAULT_PATH NO_CACHE)
if(NOT openmp)
  message(FATAL_ERROR "gramian needs LLVM's OpenMP. Run `conda install -c conda-forge llvm-openmp`,"
    " or set the environment variable OpenMP_ROOT to a folder that has ${link_name}.")
endif()
set(OpenMP_CXX_FLAGS "-Xclang -fopenmp" CACHE STRING "")
set(OpenMP_CXX_INCLUDE_DIR "${openmp}/include" CACHE PATH "")
set(OpenMP_CXX_LIB_NAMES omp CACHE STRING "")
set(OpenMP_omp_LIBRARY "${openmp}/${link_name}" CACHE FILEPATH "")
set(GRAMIAN_BUNDLED_OPENMP "${openmp}/${runtime_name}")
